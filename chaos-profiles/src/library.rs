//! The profiles that are built into the binary.

macro_rules! built_in {
    ($($name:literal,)*) => {
        /// Each built-in profile's name and YAML text.
        pub const ALL: &[(&str, &str)] = &[$(($name, include_str!(concat!("../library/", $name, ".yaml"))),)*];
    };
}

built_in! {
    "apiserver-refused-at-startup",
    "apiserver-slow",
    "etcd-names-nxdomain",
    "etcd-refused",
}

/// The text of a built-in profile, or advice on its name.
pub fn find(name: &str) -> Result<&'static str, String> {
    let found = ALL.iter().find(|(known, _)| *known == name);
    found
        .map(|(_, text)| *text)
        .ok_or_else(|| crate::suggest(name, &ALL.iter().map(|(name, _)| name).collect::<Vec<_>>()))
}
