//! The version of Kubernetes to fetch.

use std::fmt;
use std::str::FromStr;

pub const DEFAULT_VERSION: &str = "1.34.3";

/// Of Kubernetes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    minor: u16,
    /// Without one, the newest.
    pub(crate) patch: Option<u16>,
}

impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.trim().trim_start_matches(['v', 'V']).split('.').map(str::parse);
        match numbers.collect::<Result<Vec<u16>, _>>().as_deref() {
            Ok(&[1, minor]) => Ok(Self { minor, patch: None }),
            Ok(&[1, minor, patch]) => Ok(Self { minor, patch: Some(patch) }),
            _ => Err("write it like 1.34 or 1.34.3"),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

#[test]
fn a_version_is_read_with_or_without_its_patch() {
    let read = |text: &str| text.parse::<Version>().ok().map(|version| version.to_string());
    let read = ["v1.34", " 1.34.3", "2.0", "1", "1.x"].map(read);
    assert_eq!(read, [Some("1.34".into()), Some("1.34.3".into()), None, None, None]);
}
