"""Plain `nn.Module`s from clips to tokens and logits. Nothing here imports Lightning."""
