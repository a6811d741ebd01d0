name: Try the action

on: workflow_dispatch

permissions:
  contents: read

jobs:
  smoke:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: cargo install --locked --path crates/cli
      - run: go -C tests/subjects build -o "$HOME/.cargo/bin/" ./controller-runtime
      - run: |
          cat > brownout.yaml <<EOF
          local-cluster: true
          apply: [tests/subjects/widgets.yaml]
          work: [tests/subjects/widget.yaml]
          command: [controller-runtime]
          EOF
      - uses: ./
        with:
          profiles: suite:smoke
