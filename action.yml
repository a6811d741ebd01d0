name: Brownout
description: Runs the operator of brownout.yaml under faults, and writes the verdict to the job summary.

inputs:
  profiles:
    description: Built-in names, suites and files, separated by spaces.
    default: suite:smoke
  explore:
    description: With `true`, it runs `brownout explore` in place of the profiles.
    default: "false"
  known:
    description: For `explore`, a file with the ids of accepted findings.
    default: ""
  budget:
    description: For `explore`, the time after which no case starts, such as 20m.
    default: ""
  working-directory:
    description: The folder that holds brownout.yaml.
    default: .
  kubernetes:
    description: The version of Kubernetes for the local cluster. Brownout's default, if empty.
    default: ""
  release:
    description: The tag of the release to install, if `brownout` is not on PATH. The latest, if empty.
    default: ""

outputs:
  reports:
    description: The folder with the HTML, JSON, JUnit, SARIF and Markdown reports.
    value: ${{ runner.temp }}/brownout-reports

runs:
  using: composite
  steps:
    - shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
      env:
        PROFILES: ${{ inputs.profiles }}
        EXPLORE: ${{ inputs.explore }}
        KNOWN: ${{ inputs.known }}
        BUDGET: ${{ inputs.budget }}
        KUBERNETES: ${{ inputs.kubernetes }}
        RELEASE: ${{ inputs.release }}
        REPOSITORY: ${{ github.action_repository }}
        GH_TOKEN: ${{ github.token }}
