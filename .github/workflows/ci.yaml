name: ci

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: 25
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - uses: mamba-org/setup-micromamba@v2
      - name: Install GCC 16 and Maven 3.10
        run: |
          micromamba create --yes --prefix "$RUNNER_TEMP/gcc" --channel conda-forge gcc=16 gxx=16
          printf '%s\n' "CC=$RUNNER_TEMP/gcc/bin/gcc --sysroot=/" "CXX=$RUNNER_TEMP/gcc/bin/g++ --sysroot=/" >>"$GITHUB_ENV"
          mvn --batch-mode --quiet dependency:copy -Dartifact=org.apache.maven:apache-maven:3.10.3:tar.gz:bin \
            -DoutputDirectory="$RUNNER_TEMP"
          tar --extract --file "$RUNNER_TEMP"/apache-maven-*.tar.gz --directory "$RUNNER_TEMP"
          echo "$RUNNER_TEMP/apache-maven-3.10.3/bin" >>"$GITHUB_PATH"
      - run: rustup default 1.100 && rustup component add clippy rustfmt
      # The runner's user may not install packages, so .ci/run must find them in place.
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends libssl-dev zlib1g-dev
      - run: .ci/run
