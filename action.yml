name: zonefall
description: Proves whether a Kubernetes stack survives losing a node or a zone
inputs:
  command:
    description: "`run` or `explore`"
    default: run
  args:
    description: Arguments for the command, one to a line
    default: ""
  working-directory:
    description: The folder that holds zonefall.yaml
    default: .
  artifact:
    description: The name under which the reports are uploaded
    default: zonefall-reports
runs:
  using: composite
  steps:
    - name: Build zonefall
      shell: bash
      # From its own folder, so that its toolchain builds it and not the calling project's.
      run: |
        cd "$GITHUB_ACTION_PATH"
        . scripts/lib/rust.sh
        cargo install --locked --path . --root "$RUNNER_TEMP/zonefall"
    - name: Run the features
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        COMMAND: ${{ inputs.command }}
        ARGS: ${{ inputs.args }}
      run: |
        mapfile -t args < <(grep . <<<"$ARGS")
        "$GITHUB_ACTION_PATH/scripts/with-cluster" "$RUNNER_TEMP/zonefall/bin/zonefall" "$COMMAND" \
          --out "$RUNNER_TEMP/zonefall/reports" "${args[@]}"
    - name: Write the job summary
      if: always()
      shell: bash
      run: cat "$RUNNER_TEMP/zonefall/reports/summary.md" >>"$GITHUB_STEP_SUMMARY" || true
    - uses: actions/upload-artifact@v4
      if: always()
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/zonefall/reports
