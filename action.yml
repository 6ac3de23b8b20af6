name: Set up Tailfin
description: Puts tailfin, a flight recorder for JVM and native processes, on the PATH of a Linux runner.
inputs:
  tarball:
    description: >-
      The path or URL of a tarball that tools/package.sh has made. Without one, Tailfin is built from
      this action's own sources, which takes some minutes.
    default: ""
  sha256:
    description: The checksum that the tarball must have.
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      env:
        TARBALL: ${{ inputs.tarball }}
        SHA256: ${{ inputs.sha256 }}
      run: |
        "$GITHUB_ACTION_PATH/packaging/set-up.sh" "$RUNNER_TEMP/tailfin" "$TARBALL" "$SHA256"
        echo "$RUNNER_TEMP/tailfin/bin" >> "$GITHUB_PATH"
