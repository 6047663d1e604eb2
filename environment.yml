# The GPU environment: conda env create -f environment.yml. See docs/installing.md.
name: cotrain
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13 # on older ones, vLLM and SLURM's plugin need different versions of numpy
  - pip
  # vLLM compiles kernels on first use, and compute nodes often have no compiler.
  - cuda-version=13.0 # that of torch's wheel
  - cuda-nvcc # brings gcc and g++
  - cuda-cudart-dev
  - libcublas-dev
  - libcurand-dev
  - llguidance=1.7.0 # for vLLM; pip's wheels of it need glibc 2.31, which RHEL 8 lacks
  - pip:
      - --constraint constraints.txt
      - --editable .[gpu,tools]
