//! The Kubernetes and etcd projects' own builds, each checked against its published SHA-256.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use aws_lc_rs::digest;
use brownout_base::Error;
use brownout_cluster::programs::{APISERVER, CONTROLLER_MANAGER, ETCD, KUBECTL};
use ureq::tls::{RootCerts, TlsConfig};

use super::{ETCD_VERSION, Version};

const MAX_BYTES: u64 = 1 << 30;
const MIRROR_HINT: &str = "check the version and the network; BROWNOUT_KUBERNETES_MIRROR and BROWNOUT_ETCD_MIRROR name a mirror, and --from conda-forge another source";

/// Of one download after the other. conda-forge's client shows its own.
pub enum Progress<'a> {
    Started {
        url: &'a str,
        total_bytes: Option<u64>,
    },
    Received {
        bytes: u64,
    },
    Finished,
    /// Its release could not be had, and Go takes over.
    BuildingEtcd {
        because: &'a Error,
    },
}

fn architecture() -> Result<&'static str, Error> {
    match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => Ok("amd64"),
        ("linux", "aarch64") => Ok("arm64"),
        (system, architecture) => Err(Error::environment(
            format!("there is no release to fetch for {system} on {architecture}"),
            "install micromamba and use --from conda-forge, or set KUBEBUILDER_ASSETS to what `setup-envtest use -p path` prints",
        )),
    }
}

fn site(variable: &str, usual: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| usual.into()).trim_end_matches('/').to_owned()
}

pub(super) fn fetch_kubernetes(
    version: Version,
    folder: &Path,
    on_progress: &mut dyn FnMut(Progress<'_>),
) -> Result<(), Error> {
    let architecture = architecture()?;
    let kubernetes = site("BROWNOUT_KUBERNETES_MIRROR", "https://dl.k8s.io/release");
    let mut web = Web::new(on_progress);
    let unwritten = |error| brownout_host::files::unwritten(folder, error);
    std::fs::create_dir_all(folder).map_err(unwritten)?;

    let release = match version.patch {
        Some(_) => format!("v{version}"),
        None => web.text(&format!("{kubernetes}/stable-{version}.txt"))?.trim().to_owned(),
    };
    for name in [APISERVER, CONTROLLER_MANAGER, KUBECTL] {
        let url = format!("{kubernetes}/{release}/bin/linux/{architecture}/{name}");
        let sums = web.text(&format!("{url}.sha256"))?;
        let mut program = create_program(&folder.join(name)).map_err(unwritten)?;
        web.download(&url, sums.split_whitespace().next().unwrap_or_default(), &mut program)?;
    }
    Ok(())
}

pub(super) fn fetch_etcd(
    folder: &Path,
    on_progress: &mut dyn FnMut(Progress<'_>),
) -> Result<(), Error> {
    let architecture = architecture()?;
    let etcd = site("BROWNOUT_ETCD_MIRROR", "https://github.com/etcd-io/etcd/releases/download");
    let mut web = Web::new(on_progress);
    let unwritten = |error| brownout_host::files::unwritten(folder, error);
    let stem = format!("etcd-{ETCD_VERSION}-linux-{architecture}");
    let name = format!("{stem}.tar.gz");
    let sums = web.text(&format!("{etcd}/{ETCD_VERSION}/SHA256SUMS"))?;
    let sum = sums.lines().find_map(|line| line.trim_end().strip_suffix(&name));
    let mut archive = tempfile::tempfile_in(folder).map_err(unwritten)?;
    web.download(
        &format!("{etcd}/{ETCD_VERSION}/{name}"),
        sum.unwrap_or_default().trim(),
        &mut archive,
    )?;
    extract(archive, &Path::new(&stem).join(ETCD), &folder.join(ETCD)).map_err(unwritten)
}

fn create_program(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    file.set_permissions(PermissionsExt::from_mode(0o755)).map(|()| file)
}

fn extract(mut archive: File, member: &Path, to: &Path) -> io::Result<()> {
    archive.rewind()?;
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
        let entry = entry?;
        if entry.path()? == member {
            return io::copy(&mut entry.take(MAX_BYTES), &mut create_program(to)?).map(drop);
        }
    }
    Err(io::Error::other(format!("the archive has no {}", member.display())))
}

struct Web<'a> {
    agent: ureq::Agent,
    on_progress: &'a mut dyn FnMut(Progress<'_>),
}

impl<'a> Web<'a> {
    fn new(on_progress: &'a mut dyn FnMut(Progress<'_>)) -> Self {
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(
                rustls::crypto::aws_lc_rs::default_provider().into(),
            );
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_connect(Some(Duration::from_secs(30)))
            .timeout_recv_response(Some(Duration::from_secs(60)))
            .timeout_recv_body(Some(Duration::from_secs(3600)));
        Self { agent: config.build().into(), on_progress }
    }

    fn text(&self, url: &str) -> Result<String, Error> {
        let text =
            self.agent.get(url).call().and_then(|mut reply| reply.body_mut().read_to_string());
        text.map_err(|error| failed(url, &error))
    }

    fn download(&mut self, url: &str, published_sum: &str, file: &mut File) -> Result<(), Error> {
        let body = self.agent.get(url).call().map_err(|error| failed(url, &error))?.into_body();
        (self.on_progress)(Progress::Started { url, total_bytes: body.content_length() });
        let mut source = body.into_with_config().limit(MAX_BYTES).reader();
        let mut sum = digest::Context::new(&digest::SHA256);
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = source.read(&mut buffer).map_err(|error| failed(url, &error))? {
            sum.update(&buffer[..length]);
            file.write_all(&buffer[..length]).map_err(|error| {
                Error::environment(format!("cannot store {url}: {error}"), "make room on the disk")
            })?;
            (self.on_progress)(Progress::Received { bytes: length as u64 });
        }
        (self.on_progress)(Progress::Finished);
        if data_encoding::HEXLOWER.encode(sum.finish().as_ref()).eq_ignore_ascii_case(published_sum)
        {
            return Ok(());
        }
        Err(Error::environment(
            format!("{url} does not have its published checksum"),
            "try again; if it stays so, do not trust this source",
        ))
    }
}

fn failed(url: &str, error: &dyn std::fmt::Display) -> Error {
    Error::environment(format!("cannot fetch {url}: {error}"), MIRROR_HINT)
}
