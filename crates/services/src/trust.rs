//! Has one subject trust the services' authority, beside the system's. Nothing outside its environment changes.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use brownout_base::Error;
use brownout_host::files::{open, unwritten, write_whole};
use brownout_host::process::Environment;
use brownout_profiles::document::read_text;
use brownout_project::services::{Backend, Service};
use brownout_proxy::tls::Issuer;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// Go, OpenSSL and rustls read the first, and requests and botocore the second.
const BUNDLE_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "NODE_EXTRA_CA_CERTS",
];
/// It is only replaced: with it, the AWS SDK for Go refuses a program's own HTTP client.
const AWS_BUNDLE: &str = "AWS_CA_BUNDLE";
pub const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";
/// Libraries that open the store themselves assume this one.
const JAVA_PASSWORD: &str = "changeit";
const BUNDLE: &str = "authorities.pem";
const JAVA_STORE: &str = "authorities.jks";
const MAX_PEM_BYTES: usize = 4 << 20;

static SYSTEM: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

pub fn system_has_authorities() -> bool {
    !SYSTEM.is_empty()
}

/// Writes what [`variables`] names. `further` are PEM files with more to trust.
pub fn write_stores(issuer: &Issuer, further: &[PathBuf], folder: &Path) -> Result<(), Error> {
    let own = CertificateDer::from_pem_slice(issuer.certificate_pem().as_bytes())
        .map_err(Error::internal)?;
    let further = further.iter().map(|file| read("the subject's own authorities", file));
    let further = further.collect::<Result<Vec<_>, _>>()?.concat();
    let all = Vec::from_iter([&own].into_iter().chain(&further).chain(&*SYSTEM));
    let bundle = String::from_iter(all.iter().map(|it| pem(it))).into_bytes();
    for (name, content) in [(BUNDLE, bundle), (JAVA_STORE, java_key_store(&all))] {
        let path = folder.join(name);
        // In a pod, the subject is another user.
        write_whole(&path, content, true).map_err(|error| unwritten(&path, error))?;
    }
    Ok(())
}

/// For a subject that finds the stores in `folder`. `inherited` gives a variable that it would have otherwise.
pub fn variables(folder: &Path, inherited: &dyn Fn(&str) -> Option<String>) -> Environment {
    let names = BUNDLE_VARIABLES.into_iter().chain(inherited(AWS_BUNDLE).map(|_| AWS_BUNDLE));
    let java = format!(
        "{} \"-Djavax.net.ssl.trustStore={}\" -Djavax.net.ssl.trustStorePassword={JAVA_PASSWORD}",
        inherited(JAVA_OPTIONS).unwrap_or_default(),
        folder.join(JAVA_STORE).display()
    );
    let variables = names.map(|name| (name.into(), folder.join(BUNDLE).into()));
    variables.chain([(JAVA_OPTIONS.into(), java.trim_start().into())]).collect()
}

/// The certificates of `upstream-ca`, without any key that the file may hold beside them.
pub(crate) fn upstream_authorities(service: &Service) -> Result<Option<String>, Error> {
    let Backend::Upstream { tls: Some(Some(file)), .. } = &service.backend else { return Ok(None) };
    let all = read(&format!("the `upstream-ca` of the service `{}`", service.name), file)?;
    Ok(Some(all.iter().map(|it| pem(it)).collect()))
}

fn read(purpose: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let name = file.display().to_string();
    let text = read_text(&name, open(file)?, MAX_PEM_BYTES)?;
    let all = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
    all.ok().filter(|all| !all.is_empty()).ok_or_else(|| {
        Error::invalid(format!("{purpose}: {name} holds no certificates"), "give a PEM file")
    })
}

fn pem(der: &[u8]) -> String {
    let lines = String::from_iter(der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n"));
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

/// JKS, version 2. Java reads no PEM as a trust store, and `keytool` takes a second for each certificate.
fn java_key_store(certificates: &[&CertificateDer<'_>]) -> Vec<u8> {
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [0xFEED_FEED, 2, certificates.len() as u32].map(u32::to_be_bytes).concat();
    for (index, der) in certificates.iter().enumerate() {
        let (tag, made_at, length) =
            (TRUSTED_CERTIFICATE.to_be_bytes(), [0; 8], (der.len() as u32).to_be_bytes());
        store.extend(
            [&tag[..], &text(&index.to_string()), &made_at, &text("X.509"), &length, der].concat(),
        );
    }
    let password = Vec::from_iter(JAVA_PASSWORD.encode_utf16().flat_map(u16::to_be_bytes));
    let checksum =
        digest(&SHA1_FOR_LEGACY_USE_ONLY, &[&password[..], b"Mighty Aphrodite", &store].concat());
    [&store, checksum.as_ref()].concat()
}
