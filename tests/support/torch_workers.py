"""A PyTorch program whose DataLoader's workers each print their CPUs."""

import os

import torch


class Masks(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return ",".join(map(str, os.sched_getaffinity(0)))


if __name__ == "__main__":
    torch.ones(512, 512).matmul(torch.ones(512, 512))
    for mask in torch.utils.data.DataLoader(Masks(), batch_size=None, num_workers=2):
        os.write(1, f"worker {mask}\n".encode())
