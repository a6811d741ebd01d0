# Lets a benchmark run as a subject, for the sake of its local cluster.
name: bench
expect:
  - succeeds: {within: 20m}
