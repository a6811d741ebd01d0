//! End-to-end tests: the real binary, real servers and real clients. `scripts/test` installs them.

#![allow(clippy::unwrap_used)]

mod bad_input;
mod capture;
mod capture_ending;
mod capture_programs;
mod capture_scope;
mod client_incidents;
mod clients;
mod compatibility;
mod control;
mod control_load;
mod dependability;
mod dns;
mod etcd;
mod expectations;
mod explore;
mod explore_life;
mod http;
mod http_versions;
mod identity;
mod incidents;
mod inject;
mod isolate;
mod kubernetes_faults;
mod operators;
mod other_clusters;
mod outputs;
mod project;
mod reports;
mod run;
mod rust_example;
mod setup;
mod shipped;
mod sidecar;
mod statuses;
mod support;
mod tcp;
mod tokens;
mod transparency;
mod tutorial;
mod verdicts;
mod versions;
mod watches;
mod work;
mod workload;
