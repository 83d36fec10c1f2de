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
    - name: Take the release that the action's version names
      id: released
      shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        REPOSITORY: ${{ github.action_repository }}
        VERSION: ${{ github.action_ref }}
      run: |
        bin=$RUNNER_TEMP/zonefall/bin
        mkdir -p "$bin"
        if [[ $VERSION == v* ]] && gh release download "$VERSION" --repo "$REPOSITORY" --output - \
          --pattern "zonefall-$(uname -m)-unknown-linux-gnu.tar.gz" | tar -xz -C "$bin" zonefall; then
          exit 0
        fi
        # The examples, features and topologies are built into the program too.
        cd "$GITHUB_ACTION_PATH"
        sources=$(find . -type f -not -path './.git/*' -not -path './target/*' -not -path './docs/*' -not -path './reports/*' -print0 |
          sort -z | xargs -0 sha256sum | sha256sum)
        echo "key=zonefall-${ImageOS:-linux}-$RUNNER_ARCH-${sources%% *}" >>"$GITHUB_OUTPUT"
    - name: Take an earlier build
      id: cached
      if: steps.released.outputs.key
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/zonefall/bin
        key: ${{ steps.released.outputs.key }}
    - name: Build zonefall
      if: steps.released.outputs.key && steps.cached.outputs.cache-hit != 'true'
      shell: bash
      # From its own folder, so that its toolchain builds it and not the calling project's.
      run: |
        cd "$GITHUB_ACTION_PATH"
        . scripts/lib/rust.sh
        cargo install --locked --path . --root "$RUNNER_TEMP/zonefall"
    # Saved now, since a job whose features fail saves nothing at its end.
    - name: Keep the build
      if: steps.released.outputs.key && steps.cached.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/zonefall/bin
        key: ${{ steps.released.outputs.key }}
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
