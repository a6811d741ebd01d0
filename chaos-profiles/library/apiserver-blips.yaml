version: 1
name: apiserver-blips
description: The API server is away for a moment, a hundred times. The last recovery must be as quick as the first.
source: https://github.com/EmbarkStudios/quilkin/issues/734
params:
  after: 5s  # from its first watch
  down: 2s
  every: 6m
  repeat: 100
  straggler: 320s  # from the first blip
  within: 75s
faults:
  - name: blip
    target: apiserver
    inject: refuse
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $after
    for: $down
    every: $every
    repeat: $repeat
  # Where blips come closely, as in the short form, a long pause could be a try that met one of them.
  # This one comes after they are over, and so shows a whole pause.
  - name: straggler
    target: apiserver
    inject: refuse
    trigger: {rule: blip}
    after: $straggler
    for: $down
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - noLeaks
  - reconciles: {optional: true, within: $within}
  - steady: {optional: true, within: $within}
  - rests
