"""`--executor ray`: workers play episodes, while the run's own process calls the models, judges and stores."""
