"""What methods share: settings, users' data, intervals, figures and saved stages."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .classifiers import (
        ClassifierTrainer,
        StudiedClassifier,
        all_outputs,
        nudged,
        read_images,
        read_like,
        train_classifier,
    )
    from .experiment import ClassifierExperiment, Experiment, TrainingExperiment, needing
    from .hooks import (
        ModelInputs,
        Numbers,
        as_tensor,
        batches,
        channel_axis,
        check_ran,
        count_of,
        evaluating,
        for_model,
        hooked,
        model_output,
        rows_of,
    )
    from .images import Images, choose_test_rows, load_images, read_arrays, read_image, stratified_order
    from .metrics import auroc, bootstrapped, exact, from_rate, mean_of, over_seeds, share_of
    from .plots import COLOURS, Gallery, draw_intervals, plain_label
    from .stages import Stages, values_of
    from .vision import (
        SmallCNN,
        find_blocks,
        is_function,
        load_classifier,
        load_encoder,
        output_width,
        user_module,
        with_model_labels,
    )
else:
    __getattr__ = lazily(__name__)
