//! What came of `init`.

use crate::draft::Remark;

pub struct Written {
    /// The folder of the manifests that it made, if it made any.
    pub folder: Option<String>,
    pub remarks: Vec<Remark>,
    pub outcome: Outcome,
}

pub enum Outcome {
    Untried,
    /// With a sentence for each object that the subject acted on.
    Ready(Vec<String>),
    Needs(Need),
}

/// The one thing that stands in the way, which only the user can supply.
#[derive(Clone, Debug)]
pub struct Need {
    pub what: String,
    /// Lines that show it, such as the subject's last.
    pub evidence: Vec<String>,
}
