//! The one way to a cluster. The proxy, Brownout's own client and every command get theirs from here.

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use brownout_base::Error;
use brownout_host::process::{Environment, Scratch};
use brownout_server::{Kubeconfig, TargetPlan};

pub const APISERVER: &str = "apiserver";

/// What the flags and the project file say of the cluster. Its clones share one [`ClusterAccess`].
#[derive(Clone, Default)]
pub struct ClusterChoice {
    kubeconfig: Option<OsString>,
    context: Option<String>,
    resolved: Arc<OnceLock<ClusterAccess>>,
}

/// One context, read once, so that a later `kubectl config use-context` changes nothing.
#[derive(Clone)]
pub struct ClusterAccess {
    files: OsString,
    kubeconfig: Arc<Kubeconfig>,
    context: String,
    narrowed: Arc<str>,
    is_named: bool,
}

impl ClusterChoice {
    /// `kubeconfig` is a path, or a list of them as in `KUBECONFIG`.
    pub fn new(kubeconfig: Option<OsString>, context: Option<String>) -> Self {
        Self { kubeconfig, context, resolved: Arc::default() }
    }

    /// What this leaves open is taken from `fallback`.
    pub fn or(&self, fallback: &Self) -> Self {
        Self::new(
            self.kubeconfig.clone().or_else(|| fallback.kubeconfig.clone()),
            self.context.clone().or_else(|| fallback.context.clone()),
        )
    }

    pub fn kubeconfig(&self) -> Option<&OsStr> {
        self.kubeconfig.as_deref()
    }

    pub fn context(&self) -> Option<&str> {
        self.context.as_deref()
    }

    /// Otherwise the cluster is whichever kubectl happens to point at.
    pub fn is_named(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.kubeconfig.iter().flat_map(std::env::split_paths).collect()
    }

    pub fn resolve(&self) -> Result<ClusterAccess, Error> {
        if let Some(access) = self.resolved.get() {
            return Ok(access.clone());
        }
        let files = self.kubeconfig.clone().or_else(ambient_kubeconfig).ok_or_else(|| {
            Error::invalid(
                "this needs a cluster, and there is no kubeconfig",
                "pass --kubeconfig FILE, or for `run` and `explore` --local-cluster",
            )
        })?;
        let kubeconfig = Arc::new(Kubeconfig::read(&files)?);
        let context = kubeconfig.context_name(self.context())?.to_owned();
        let narrowed = kubeconfig.narrowed_to(&context)?.into();
        let is_named = self.is_named();
        let access = ClusterAccess { files, kubeconfig, context, narrowed, is_named };
        Ok(self.resolved.get_or_init(|| access).clone())
    }
}

impl std::fmt::Debug for ClusterChoice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ClusterChoice").field(&self.kubeconfig).field(&self.context).finish()
    }
}

fn ambient_kubeconfig() -> Option<OsString> {
    let in_home = || Some(std::env::home_dir()?.join(".kube/config")).filter(|path| path.exists());
    let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    listed.or_else(|| in_home().map(Into::into))
}

impl ClusterAccess {
    /// The current context of a file.
    pub fn of_file(path: &Path) -> Result<Self, Error> {
        ClusterChoice::new(Some(path.into()), None).resolve()
    }

    /// A kubeconfig that holds this context alone.
    pub fn kubeconfig(&self) -> &str {
        &self.narrowed
    }

    /// For people.
    pub fn title(&self) -> String {
        format!("the context `{}` of {}", self.context, self.files.display())
    }

    /// The flags that lead to it, for a shell.
    pub fn flags(&self) -> String {
        let files = self.files.to_string_lossy().into_owned();
        let words = ["--kubeconfig".into(), files, "--context".into(), self.context.clone()];
        brownout_base::shell_words(&words)
    }

    /// Refuses a cluster that nobody named, since it may be production.
    pub fn check_writable(&self) -> Result<(), Error> {
        if self.is_named {
            return Ok(());
        }
        let flag = brownout_base::shell_words(&["--context".into(), self.context.clone()]);
        Err(Error::invalid(
            format!("this would write to {}, which no flag names", self.title()),
            format!(
                "add {flag} to write there; `run` and `explore` also take --local-cluster, which is thrown away"
            ),
        ))
    }

    /// The target `apiserver`.
    pub async fn plan(&self, listen: Option<SocketAddr>) -> Result<TargetPlan, Error> {
        self.kubeconfig.plan(APISERVER, Some(&self.context), listen).await
    }

    /// What leads a command to this cluster, for as long as `scratch` lasts.
    pub fn environment(&self, scratch: &Scratch) -> Result<Environment, Error> {
        Ok(vec![("KUBECONFIG".into(), scratch.write("kubeconfig", &self.narrowed)?.into())])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const TWO_CONTEXTS: &str = "
current-context: production
contexts: [{name: production, context: {cluster: p, user: p}}, {name: '7', context: {cluster: t, user: t}}]
clusters: [{name: p, cluster: {server: 'https://p.test'}}, {name: t, cluster: {server: 'https://t.test', certificate-authority: ca.crt}}]
users: [{name: p, user: {token: secret}}, {name: t, user: {exec: {command: ./login}}}]";

    #[test]
    fn it_holds_one_context_whatever_happens_to_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config");
        std::fs::write(&path, TWO_CONTEXTS).unwrap();
        let choice = ClusterChoice::new(Some(path.clone().into()), Some("7".into()));
        let text = choice.clone().resolve().unwrap().kubeconfig().to_owned();
        let config: Value = serde_json::from_str(&text).unwrap();
        let authority = folder.path().join("ca.crt");
        let cluster = json!({"server": "https://t.test", "certificate-authority": authority});
        assert_eq!(config["clusters"], json!([{"name": "t", "cluster": cluster}]));
        assert_eq!(
            config["users"][0]["user"]["exec"]["command"],
            json!(folder.path().join("./login"))
        );
        assert_eq!(config["current-context"], "7");
        assert!(!text.contains("secret") && !text.contains("production"), "{text}");

        std::fs::remove_file(path).unwrap();
        assert_eq!(choice.resolve().unwrap().kubeconfig(), text);
    }
}
