//! What the subject gets of the user's own environment and home folder.

use std::ffi::OsString;

use brownout_host::process::{Environment, Scratch};
use brownout_profiles::Address;
use brownout_spec::Allowed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Inheritance {
    Everything,
    /// Its dials are confined, and a web proxy on loopback would be a way out.
    NoWebProxy,
    /// Its dials should be confined, and cannot be.
    NoCredentials,
    /// It stands in for a container, which gets nothing from its node.
    InterpreterOnly,
}

/// Beginnings of the variables that hold a cloud's credentials, or lead to them.
const CLOUD_PREFIXES: [&str; 30] = [
    "ALIBABA_CLOUD_",
    "ALICLOUD_",
    "ARM_",
    "AWS_",
    "AZURE_",
    "BOTO_",
    "CF_",
    "CLOUDFLARE_",
    "CLOUDSDK_",
    "DIGITALOCEAN_",
    "DOCKER_",
    "GCLOUD_",
    "GCP_",
    "GOOGLE_",
    "GOVC_",
    "HCLOUD_",
    "IBMCLOUD_",
    "IDENTITY_",
    "LINODE_",
    "MSI_",
    "NETRC",
    "OCI_",
    "OS_",
    "SCW_",
    "SSH_A",
    "TENCENTCLOUD_",
    "TF_",
    "VAULT_",
    "VSPHERE_",
    "XDG_",
];
const CREDENTIAL_SUFFIXES: [&str; 6] =
    ["TOKEN", "SECRET", "PASSWORD", "CREDENTIALS", "_KEY", "APIKEY"];
/// Beginnings of the variables by which an interpreter finds itself, its libraries and its locale.
const INTERPRETER_PREFIXES: [&str; 7] =
    ["LC_", "PYTHON", "PYENV_", "DYLD_", "GEM_", "ASDF_", "RUSTUP_"];
const INTERPRETER_NAMES: [&str; 17] = [
    "PATH",
    "LANG",
    "TZ",
    "LD_LIBRARY_PATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "JAVA_HOME",
    "CLASSPATH",
    "NODE_PATH",
    "GOROOT",
    "GOPATH",
    "GOCACHE",
    "GOMODCACHE",
    "GOFLAGS",
    "GOTOOLCHAIN",
    "CGO_ENABLED",
    "CARGO_HOME",
];
/// Where toolchains look in the home folder, unless the variable says otherwise.
const TOOLCHAINS_IN_HOME: [(&str, &str); 6] = [
    ("PYTHONUSERBASE", ".local"),
    ("GOPATH", "go"),
    ("GOCACHE", ".cache/go-build"),
    ("CARGO_HOME", ".cargo"),
    ("RUSTUP_HOME", ".rustup"),
    ("ASDF_DATA_DIR", ".asdf"),
];
pub(crate) const WEB_PROXIES: [&str; 3] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"];

impl Inheritance {
    /// The variables of this process that the subject gets.
    pub fn variables(self, allow: &[Allowed]) -> Vec<(OsString, OsString)> {
        let passes = |(name, value): &(OsString, OsString)| {
            self.passes(
                &name.to_string_lossy().to_ascii_uppercase(),
                &value.to_string_lossy(),
                allow,
            )
        };
        std::env::vars_os().filter(passes).collect()
    }

    fn passes(self, name: &str, value: &str, allow: &[Allowed]) -> bool {
        let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
        let is_credential = || {
            starts_with_any(&CLOUD_PREFIXES)
                || CREDENTIAL_SUFFIXES.iter().any(|it| name.ends_with(it))
        };
        match self {
            Self::Everything => true,
            Self::NoWebProxy => !WEB_PROXIES.contains(&name) || is_allowed_proxy(value, allow),
            Self::NoCredentials => !is_credential(),
            Self::InterpreterOnly => {
                !is_credential()
                    && (INTERPRETER_NAMES.contains(&name) || starts_with_any(&INTERPRETER_PREFIXES))
            }
        }
    }

    pub fn has_own_home(self) -> bool {
        matches!(self, Self::NoCredentials | Self::InterpreterOnly)
    }
}

fn is_allowed_proxy(url: &str, allow: &[Allowed]) -> bool {
    let authority = url.rsplit(['@', '/']).find(|part| !part.is_empty()).unwrap_or_default();
    authority.parse().is_ok_and(|Address { host, port, .. }| {
        allow.iter().any(|it| it.covers(&host) && (it.port.is_none() || it.port == port))
    })
}

/// An empty `HOME`, and what leads toolchains to their folders in the real one.
pub(crate) fn empty_home(scratch: &Scratch) -> std::io::Result<Environment> {
    let empty = scratch.path().join("home");
    std::fs::create_dir(&empty)?;
    let real = std::env::home_dir().unwrap_or_default();
    let toolchains = TOOLCHAINS_IN_HOME.iter().map(|(name, folder)| (*name, real.join(folder)));
    let toolchains =
        toolchains.filter(|(name, folder)| std::env::var_os(name).is_none() && folder.is_dir());
    Ok(toolchains.chain([("HOME", empty)]).map(|(name, path)| (name.into(), path.into())).collect())
}

#[test]
fn each_kind_of_subject_gets_its_share() {
    use Inheritance::{Everything, InterpreterOnly, NoCredentials, NoWebProxy};
    let allow = ["proxy.test:3128".parse().unwrap()];
    let given_to = |name, value| {
        let all = [Everything, NoWebProxy, NoCredentials, InterpreterOnly];
        Vec::from_iter(all.into_iter().filter(|it| it.passes(name, value, &allow)))
    };
    assert_eq!(
        given_to("PYTHONPATH", ""),
        [Everything, NoWebProxy, NoCredentials, InterpreterOnly]
    );
    assert_eq!(given_to("TMPDIR", ""), [Everything, NoWebProxy, NoCredentials]);
    assert_eq!(given_to("AWS_PROFILE", ""), [Everything, NoWebProxy]);
    assert_eq!(given_to("GEM_HOST_API_KEY", ""), [Everything, NoWebProxy]);
    assert_eq!(given_to("HTTPS_PROXY", "http://127.0.0.1:3128"), [Everything, NoCredentials]);
    assert_eq!(
        given_to("HTTPS_PROXY", "http://me:pw@proxy.test:3128/"),
        [Everything, NoWebProxy, NoCredentials]
    );
}
