"""Training from the previous model that `train.init_from` names."""
