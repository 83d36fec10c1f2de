name: Nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  shard:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with:
          artifact: shard-${{ matrix.shard }}
          # The shards of one run share a seed.
          args: |
            --tags=@nightly
            --shard=${{ matrix.shard }}/3
            --seed=${{ github.run_number }}
  explore:
    runs-on: ubuntu-24.04
    # The build comes before the search, and a late finding is shrunk after it.
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with:
          command: explore
          artifact: explore
          # Faults of links are left out, since promises/found has what they are known to break.
          # So are cordons, stopped kubelets and full disks, which are mild and would use up the hour.
          args: |
            promises
            --for=1h
            --faults=killed,stopped,frozen,partitioned,drained,removed,cut-power,stall-disk
            --all
            --seed=${{ github.run_number }}
  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - run: |
          . scripts/lib/rust.sh
          cargo run --locked -- report shards/* --out reports/nightly
      - if: always()
        run: cat reports/nightly/summary.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: nightly
          path: reports/nightly
