channels:
  - conda-forge
dependencies:
  - python=3.12
  - numpy
  # What conda's programs expect of a system: the C library and a shell.
  - sysroot_linux-64
  - bash
  - coreutils
