//! Turns what `--apply` and `--work` name into manifests, with the user's own `kustomize`, `kubectl` or `helm`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use brownout_base::Error;
use brownout_host::files;
use brownout_host::process::find_program;
use brownout_profiles::document::{Document, Format};
use serde::Serialize;
use serde_json::Value;
use tokio::process::Command;

use super::capabilities;
use crate::Fields;
use crate::programs::{self, Release};

/// Manifests may hold Secrets.
pub const MANIFEST_FORMAT: Format = Format { max_bytes: 64 << 20, secret: true, strict: false };
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const CHART: &str = "Chart.yaml";
const COMPLAINT_LINES: usize = 6;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Rendering {
    /// For charts.
    pub values: Vec<PathBuf>,
    /// For charts, and for objects that name none.
    pub namespace: Option<String>,
    /// What the path `-` stands for.
    pub stdin: Option<String>,
}

/// What a path holds.
#[derive(Debug, PartialEq, Eq)]
pub enum Packaging {
    Stdin,
    Kustomization(PathBuf),
    Chart(PathBuf),
    Plain,
}

impl Packaging {
    pub fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let folder = || files::folder_of(path).to_owned();
        let is_archive = [".tgz", ".tar.gz"].iter().any(|end| name.to_lowercase().ends_with(end));
        if path == Path::new("-") {
            Self::Stdin
        } else if KUSTOMIZATIONS.iter().any(|name| path.join(name).is_file()) {
            Self::Kustomization(path.into())
        } else if path.join(CHART).is_file() || (is_archive && path.is_file()) {
            Self::Chart(path.into())
        } else if KUSTOMIZATIONS.contains(&&*name) && path.is_file() {
            Self::Kustomization(folder())
        } else if name == CHART && path.is_file() {
            Self::Chart(folder())
        } else {
            Self::Plain
        }
    }
}

impl Rendering {
    /// `defined` are the API versions and kinds that earlier manifests add to the cluster.
    pub(super) async fn documents(
        &self,
        path: &Path,
        defined: Vec<String>,
    ) -> Result<Vec<Document>, Error> {
        let read = |name: &str, text: &[u8]| Ok(Document::read_all(name, text, MANIFEST_FORMAT)?);
        let rendered = format!("{} (rendered)", path.display());
        match Packaging::of(path) {
            Packaging::Stdin => read("stdin", self.stdin.as_deref().unwrap_or_default().as_bytes()),
            Packaging::Kustomization(folder) => read(&rendered, &kustomize(&folder).await?),
            Packaging::Chart(chart) => read(&rendered, &self.template(&chart, defined).await?),
            Packaging::Plain => {
                let mut documents = Vec::new();
                for file in files::documents_at(path)? {
                    let name = file.display().to_string();
                    documents.extend(Document::read_all(
                        &name,
                        files::open(&file)?,
                        MANIFEST_FORMAT,
                    )?);
                }
                Ok(documents)
            }
        }
    }

    /// The release is named after the chart, which gives most charts their plain names.
    async fn template(&self, chart: &Path, mut served: Vec<String>) -> Result<Vec<u8>, Error> {
        let helm = tool("helm").ok_or_else(|| {
            Error::invalid(
                format!("{} is a Helm chart, and there is no `helm` on PATH", chart.display()),
                "install Helm, or pipe the rendered chart to `--apply -`",
            )
        })?;
        let hint = "`helm template` must work on it: give what it needs with --values, or run `helm dependency build`";
        let show = async |part: &str| {
            let mut show = Command::new(&helm);
            show.args(["show", part, "--"]).arg(chart);
            render(show, chart, hint).await
        };
        let (about, crds) = tokio::try_join!(show("chart"), show("crds"))?;
        // Helm installs these first. It joins their files carelessly, and the rendering finds any real mistake.
        for crd in Document::read_all("crds", &crds[..], MANIFEST_FORMAT).unwrap_or_default() {
            served.extend(capabilities::defined_by(&crd.deserialize().unwrap_or_default()));
        }
        let about: Value = Document::read(CHART, &about[..], MANIFEST_FORMAT)?.deserialize()?;
        let mut template = Command::new(&helm);
        template.args(["template", "--include-crds", "--skip-tests", "--namespace"]);
        template.arg(self.namespace.as_deref().unwrap_or("default"));
        if let Some(apiserver) = programs::find(programs::APISERVER) {
            let release = Release::of(&apiserver).await;
            if let [_, minor, _] = release.0[..] {
                template.arg(format!("--kube-version={release}"));
                served.extend(capabilities::built_in(minor));
            }
        }
        template.args(served.iter().map(|version| format!("--api-versions={version}")));
        template.args(self.values.iter().flat_map(|file| [OsStr::new("--values"), file.as_ref()]));
        template.arg("--").arg(about.text("/name").to_lowercase().replace('_', "-")).arg(chart);
        render(template, chart, hint).await
    }
}

async fn kustomize(folder: &Path) -> Result<Vec<u8>, Error> {
    let (program, subcommand) = tool("kustomize")
        .map(|program| (program, "build"))
        .or_else(|| Some((tool("kubectl")?, "kustomize")))
        .ok_or_else(|| {
            Error::invalid(
                format!(
                    "{} is a kustomization, and there is no `kustomize` or `kubectl`",
                    folder.display()
                ),
                "put one on PATH, or run `brownout setup`",
            )
        })?;
    let mut command = Command::new(program);
    command.args([subcommand, "--"]).arg(folder);
    render(command, folder, "`kustomize build` must work on it").await
}

/// A kubebuilder project keeps its tools in `bin`.
fn tool(name: &str) -> Option<PathBuf> {
    find_program(name)
        .or_else(|| find_program(format!("bin/{name}")))
        .or_else(|| programs::find(name))
}

async fn render(mut command: Command, source: &Path, hint: &str) -> Result<Vec<u8>, Error> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("{} does not render: {cause}", source.display()), hint)
    };
    // Rendering has no business with a cluster.
    command.env("KUBECONFIG", "/dev/null").stdin(Stdio::null()).kill_on_drop(true);
    let output = command.output().await.map_err(|error| failed(&error))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = said.lines().filter(|line| !line.trim().is_empty()).collect();
    Err(failed(&lines[lines.len().saturating_sub(COMPLAINT_LINES)..].join("\n    ")))
}
