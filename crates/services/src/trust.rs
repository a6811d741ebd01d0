//! Has one subject trust the services' authority, beside the system's. Nothing outside its environment changes.

use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use brownout_base::Error;
use brownout_host::files::{unwritten, write_whole};
use brownout_host::process::{Environment, Scratch};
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
const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";
/// Libraries that open the store themselves assume this one.
const JAVA_PASSWORD: &str = "changeit";

static SYSTEM: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

/// `inherited` gives a variable that the subject would have otherwise.
pub(crate) fn environment(
    issuer: &Issuer,
    inherited: &dyn Fn(&str) -> Option<String>,
    files: &Scratch,
) -> Result<Environment, Error> {
    let own = CertificateDer::from_pem_slice(issuer.certificate_pem().as_bytes())
        .map_err(Error::internal)?;
    let all = Vec::from_iter([&own].into_iter().chain(&*SYSTEM));
    let bundle =
        files.write("authorities.pem", &String::from_iter(all.iter().map(|it| pem(it))))?;
    let store = files.path().join("authorities.jks");
    write_whole(&store, java_key_store(&all), false).map_err(|error| unwritten(&store, error))?;
    let names = BUNDLE_VARIABLES.into_iter().chain(inherited(AWS_BUNDLE).map(|_| AWS_BUNDLE));
    let java = format!(
        "{} \"-Djavax.net.ssl.trustStore={}\" -Djavax.net.ssl.trustStorePassword={JAVA_PASSWORD}",
        inherited(JAVA_OPTIONS).unwrap_or_default(),
        store.display()
    );
    let variables = names.map(|name| (name.into(), bundle.clone().into()));
    Ok(variables.chain([(JAVA_OPTIONS.into(), java.trim_start().into())]).collect())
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
