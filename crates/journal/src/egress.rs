//! What the subject of a local cluster tried to reach beyond this machine.

use brownout_base::shell_words;
use serde::{Deserialize, Serialize};

/// It is stored: add to it, never rename.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "egress", rename_all = "camelCase")]
pub enum Egress {
    /// A dial was not let out. It is named as `allow` takes it.
    Barred { host: String },
    /// A lookup gave no address, so no dial followed.
    Unresolved { host: String },
    /// There was no private network, so nothing was barred or seen.
    Unconfined,
}

impl Egress {
    /// What a report says of them.
    pub fn notes(all: &[Self]) -> Vec<String> {
        let (mut barred, mut unresolved, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        for egress in all {
            match egress {
                Self::Barred { host } => barred.push(host.as_str()),
                Self::Unresolved { host } => unresolved.push(host.as_str()),
                Self::Unconfined => notes.push(
                    "The subject's dials were not confined, since it had no private network. It got an empty HOME \
                     and no cloud credentials; --env NAME passes one, and `--allow '*'` all."
                        .into(),
                ),
            }
        }
        if let [first, ..] = barred[..] {
            notes.push(format!(
                "These dials were not let out: {}. To allow them, add `{}` to brownout.yaml, or pass {}.",
                barred.join(", "),
                allow_line(&barred),
                shell_words(&["--allow".into(), first.into()]),
            ));
        }
        if !unresolved.is_empty() {
            notes.push(format!(
                "These names had no address: {}. Where they have one, a dial needs `{}`.",
                unresolved.join(", "),
                allow_line(&unresolved),
            ));
        }
        notes
    }
}

/// YAML would read an IPv6 address in brackets as a list.
fn allow_line(hosts: &[&str]) -> String {
    let quoted =
        |host: &&str| if host.starts_with('[') { format!("\"{host}\"") } else { (*host).into() };
    format!("allow: [{}]", Vec::from_iter(hosts.iter().map(quoted)).join(", "))
}
