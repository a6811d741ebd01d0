version: 1
name: watch-bookmark
description: Watches that allow bookmarks get one, which has no name and no content.
source: https://github.com/cloudcoil/cloudcoil/issues/115
params:
  resource: "*"
  after: 2s  # from its first watch
  within: 75s
faults:
  - name: bookmark
    target: apiserver
    inject: watchBookmark
    match: {resource: $resource}
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $after
    for: 2s
    optional: true  # a client that does not allow them gets none
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
