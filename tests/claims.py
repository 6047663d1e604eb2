"""Usage: claims.py COUNT. Claims GPUs as a job does, and holds them until stdin ends."""

import logging
import os
import sys

from cotrain.runtime.gpu_claim import own_gpus

logging.basicConfig(stream=sys.stdout, level="INFO", format="%(message)s")
with own_gpus(int(sys.argv[1])):
    print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
    sys.stdin.read()
