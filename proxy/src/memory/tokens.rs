//! Expired bearer tokens, and the stand-ins that took their place.
//!
//! Brownout cannot sign a token. It makes one up, and swaps it for the real one on the way upstream.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use brownout_base::lock;
use brownout_profiles::Fault;
use brownout_rules::{Flow, Hit, Offer};
use tokio::sync::watch;

use super::remember;

#[derive(Default)]
pub(crate) struct Tokens {
    state: Mutex<State>,
    expiries: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    file: Option<PathBuf>,
    expired: Vec<(String, Hit)>,
    /// Each with its real token. They outlast their run, since the subject goes on using them.
    stand_ins: Vec<(String, String)>,
    /// The version of the rules under which the lack of a file was reported.
    reported_under: Option<u64>,
}

impl Tokens {
    pub(super) fn set_file(&self, path: PathBuf) {
        lock(&self.state).file = Some(path);
    }

    pub(super) fn write(&self, token: &str) -> io::Result<()> {
        replace(lock(&self.state).file.as_ref().ok_or(io::ErrorKind::NotFound)?, token)
    }

    /// Offers a flow to the rules of `expireToken`. Each window takes one token, and only the subject's.
    pub fn offer(&self, flow: &Flow, presented: Option<&str>) {
        let mut state = lock(&self.state);
        let Some(file) = state.file.clone() else {
            let rules = flow.target().rules_version();
            if state.reported_under.replace(rules) != Some(rules) {
                flow.target().gap("`expireToken` has no token file to renew: use --as, the sidecar, or a kubeconfig with `tokenFile`");
            }
            return;
        };
        let Some(token) = presented else { return };
        let is_due = |Offer { fault, .. }: Offer<'_>| {
            let has_hit = |(_, hit): &(_, Hit)| std::ptr::eq(hit.fault(), fault) && !hit.is_over();
            matches!(fault, Fault::ExpireToken(_))
                && !state.expired.iter().any(has_hit)
                && (state.real(token).is_some() || holds(&file, token))
                && state.expiry_of(token).is_none()
        };
        let Some(hit) = flow.decide(is_due).pop() else { return };
        let real = state.real(token).unwrap_or(token).to_owned();
        let renewal = stand_in_for(&real).and_then(|new| replace(&file, &new).map(|()| new));
        match renewal {
            Ok(stand_in) => {
                remember(&mut state.stand_ins, (stand_in, real));
                remember(&mut state.expired, (token.to_owned(), hit));
                self.expiries.send_replace(());
            }
            Err(error) => flow
                .target()
                .gap(format!("`expireToken` could not write {}: {error}", file.display())),
        }
    }

    pub fn expiry_of(&self, token: &str) -> Option<Hit> {
        lock(&self.state).expiry_of(token).cloned()
    }

    /// Changes whenever a token expires.
    pub fn expiries(&self) -> watch::Receiver<()> {
        self.expiries.subscribe()
    }

    /// The token that a stand-in stands for.
    pub fn real(&self, token: &str) -> Option<String> {
        lock(&self.state).real(token).map(str::to_owned)
    }
}

impl State {
    fn real(&self, token: &str) -> Option<&str> {
        self.stand_ins.iter().find(|(stand_in, _)| stand_in == token).map(|(_, real)| &**real)
    }

    fn expiry_of(&self, token: &str) -> Option<&Hit> {
        let mut in_force = self.expired.iter().filter(|(_, hit)| !hit.is_cleared());
        in_force.find(|(expired, _)| expired == token).map(|(_, hit)| hit)
    }
}

fn holds(file: &Path, token: &str) -> bool {
    std::fs::read_to_string(file).is_ok_and(|text| text.trim() == token)
}

/// A JWT keeps its claims, which some clients read for their expiry and namespace.
fn stand_in_for(real: &str) -> io::Result<String> {
    let mut secret = [0; 32];
    crate::tls::provider()
        .secure_random
        .fill(&mut secret)
        .map_err(|_| io::Error::other("no random numbers"))?;
    let secret = BASE64_URL_SAFE_NO_PAD.encode(secret);
    Ok(match real.rsplit_once('.').filter(|_| real.matches('.').count() == 2) {
        Some((claims, _)) => format!("{claims}.{secret}"),
        None => secret,
    })
}

/// As a kubelet does it: a reader gets the old token or the new, never a part.
fn replace(path: &Path, token: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(token.as_bytes())?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}
