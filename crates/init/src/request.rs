//! The repository that `init` is asked about.

use std::path::{Path, PathBuf};

pub struct Request<'a> {
    pub root: &'a Path,
    /// For the operator's chart.
    pub values: &'a [PathBuf],
}
