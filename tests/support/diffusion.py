"""Real `diffusers` pipelines with random weights, small enough to build in a test."""

import diffusers
import transformers

SPECIAL = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}


def tiny_pipeline(kind):
    letters = [letter + end for letter in "abcdefghijklmnopqrstuvwxyz0123456789" for end in ("", "</w>")]
    vocabulary = {token: index for index, token in enumerate(["<|startoftext|>", "<|endoftext|>", *letters])}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=8)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "projection_dim": 8, "num_attention_heads": 1}
    text = transformers.CLIPTextConfig(vocab_size=len(vocabulary), num_hidden_layers=2, **sizes, **SPECIAL)
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 2, "up_block_types": ["UpDecoderBlock2D"] * 2}
    shift = {"shift_factor": 0.3} if kind == "flow" else {}
    vae = diffusers.AutoencoderKL(block_out_channels=(4, 4), norm_num_groups=2, **blocks, **shift)
    second = {"text_encoder_2": transformers.CLIPTextModelWithProjection(text), "tokenizer_2": tokenizer}
    if kind == "flow":
        shape = {"sample_size": 8, "patch_size": 2, "in_channels": 4, "out_channels": 4, "num_layers": 1}
        widths = {"joint_attention_dim": 16, "caption_projection_dim": 8, "pooled_projection_dim": 16}
        transformer = diffusers.SD3Transformer2DModel(attention_head_dim=8, num_attention_heads=1, **shape, **widths)
        first = transformers.CLIPTextModelWithProjection(text)
        scheduler, third = diffusers.FlowMatchEulerDiscreteScheduler(), {"text_encoder_3": None, "tokenizer_3": None}
        return diffusers.StableDiffusion3Pipeline(transformer, scheduler, vae, first, tokenizer, **second, **third)
    shape = {"sample_size": 8, "block_out_channels": (8,), "layers_per_block": 1, "norm_num_groups": 2}
    shape |= {"down_block_types": ["CrossAttnDownBlock2D"], "up_block_types": ["CrossAttnUpBlock2D"]}
    betas = {"beta_schedule": "scaled_linear", "beta_start": 0.00085, "beta_end": 0.012, "steps_offset": 1}
    parts = {"vae": vae, "text_encoder": transformers.CLIPTextModel(text), "tokenizer": tokenizer}
    parts["scheduler"] = diffusers.DPMSolverMultistepScheduler(**betas)
    if kind == "xl":
        added = {"addition_embed_type": "text_time", "addition_time_embed_dim": 2}
        added |= {"projection_class_embeddings_input_dim": 20, "cross_attention_dim": 16}
        unet = diffusers.UNet2DConditionModel(attention_head_dim=1, **shape, **added)
        return diffusers.StableDiffusionXLPipeline(unet=unet, **parts, **second)
    unet = diffusers.UNet2DConditionModel(attention_head_dim=1, cross_attention_dim=8, **shape)
    absent = {"safety_checker": None, "feature_extractor": None, "requires_safety_checker": False}
    return diffusers.StableDiffusionPipeline(unet=unet, **parts, **absent)
