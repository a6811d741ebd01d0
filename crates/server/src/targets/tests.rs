//! From the text of `--target` to a plan.

use brownout_base::Blame;
use brownout_profiles::Certificates;
use brownout_proxy::tls::Authority;
use tempfile::TempDir;

use super::*;

/// ca.crt, and a certificate and a key for each of `server` and `admin`.
fn pki() -> TempDir {
    let folder = TempDir::new().unwrap();
    let write =
        |name: String, text: String| std::fs::write(folder.path().join(name), text).unwrap();
    let authority = Authority::new("test authority").unwrap();
    write("ca.crt".into(), authority.certificate_pem());
    let server = authority.issue_server(&["127.0.0.1".into()]).unwrap();
    let admin = authority.issue_client("admin", None).unwrap();
    for (name, pair) in [("server", server), ("admin", admin)] {
        write(format!("{name}.crt"), pair.certificate);
        write(format!("{name}.key"), pair.key);
    }
    folder
}

fn plan(specs: &[&str]) -> Result<Vec<TargetPlan>, Error> {
    TargetSpec::plan_all(&specs.iter().map(|spec| spec.parse().unwrap()).collect::<Vec<_>>())
}

/// Of an `http` target, as if written in a file in `folder`.
fn plan_tls(settings: &str, folder: &TempDir) -> Result<TargetPlan, Error> {
    let spec = format!("name=t,protocol=http,upstream=127.0.0.1:1,{settings}");
    let spec = spec.parse::<TargetSpec>().unwrap().written_at("f.yaml:3".into(), folder.path());
    TargetSpec::plan_all(&[spec]).map(|mut plans| plans.remove(0))
}

#[track_caller]
fn assert_invalid<T>(result: Result<T, Error>, cause: &str, help: &str) {
    let error = result.err().unwrap_or_else(|| panic!("there is no error like `{cause}`"));
    assert_eq!(error.blame(), Blame::Invalid, "{error}");
    assert!(error.cause().contains(cause) && error.help().unwrap().contains(help), "{error}");
}

#[test]
fn a_spec_that_cannot_be_read_says_how_to_write_it() {
    for (spec, said) in [
        ("name=t", "`upstream` is missing; write it like name=etcd,"),
        ("name=t,record=a.test", "write it like record="),
        ("name=t,nameserver=fe80::1%eth0", "with no zone or port"),
        ("name=t,upstream=", "`upstream=` is not KEY=VALUE"),
        ("name=t,upstream=a:1,upstream=b:1", "`upstream` is repeated"),
        ("name=t,upstrem=a:1", "unknown key `upstrem`; did you mean `upstream`?"),
        ("name=t,upstream=a:1,protocol=ectd", "unknown protocol `ectd`; did you mean `etcd`?"),
        ("name=t,upstream=a:1,upstream-tls=yes", "write true or false"),
    ] {
        let error = spec.parse::<TargetSpec>().unwrap_err();
        assert!(error.contains(said), "{spec}: {error}");
    }
}

#[test]
fn specs_of_one_name_are_the_endpoints_of_one_target() {
    let plans = plan(&[
        "name=dns,upstream=127.0.0.2,protocol=dns",
        "name=db,upstream=db.test:5432,listen=localhost:7",
        "name=dns,upstream=[::1]:5353,listen=[::1]:8",
    ]);
    let summary = |plan: &TargetPlan| {
        let TargetShape { name, protocol, upstreams, .. } = plan.shape();
        let upstreams: Vec<_> = upstreams.iter().map(ToString::to_string).collect();
        format!("{name} {protocol} {:?} to {}", plan.listen_addresses(), upstreams.join(" "))
    };
    assert_eq!(
        plans.unwrap().iter().map(summary).collect::<Vec<_>>(),
        [
            "dns dns [127.0.0.1:0, [::1]:8] to 127.0.0.2:53 [::1]:5353",
            "db tcp [127.0.0.1:7] to db.test:5432",
        ]
    );
}

#[test]
fn a_wrong_endpoint_is_named_with_its_key() {
    for (keys, cause, help) in [
        ("upstream=localhost", "name=t: upstream: `localhost` has no port", "HOST:PORT"),
        ("upstream=a:1,listen=any:1", "name=t: listen: `any:1` is not an address", "127.0.0.1:0"),
        ("upstream=fe80::1%nope0,protocol=dns", "no network interface named `nope0`", "ip link"),
        ("upstream=127.0.0.1:9,listen=127.0.0.1:9", "own listener", "another port"),
        ("upstream=localhost:9,listen=0.0.0.0:9", "own listener", "another port"),
        ("record=a.test=::1", "only a `dns` target has records", "set `protocol`"),
        ("protocol=dns,record=a.test=::1,upstream=::1", "both `upstream` and records", "leave one"),
        ("protocol=dns,record=*.test=::1", "`*.test` is not a host name", "etcd-0.test"),
        ("protocol=dns,upstream=::1,nameserver=::", ":: cannot be its address", "fe80::1"),
        ("upstream=a:1,upstream-tls=true", "takes no TLS settings", "set `protocol`"),
    ] {
        assert_invalid(plan(&[&format!("name=t,{keys}")]), cause, help);
    }
    assert_invalid(plan(&["name=a/b,upstream=a:1"]), "`a/b` cannot name a target", "63 letters");
    let mixed = plan(&["name=t,upstream=a:1", "name=t,upstream=b:1,protocol=dns"]);
    assert_invalid(mixed, "has the protocol `tcp`", "the same protocol");
}

#[test]
fn a_target_has_at_most_64_endpoints() {
    assert!(plan(&["name=t,upstream=a:1"; 64]).is_ok());
    let error = plan(&["name=t,upstream=a:1"; 65]).err().unwrap();
    assert_eq!((error.blame(), error.help()), (Blame::Limit, Some("split it")));
}

#[test]
fn each_leg_has_tls_only_where_it_is_asked_for() {
    let pki = pki();
    for (settings, serves, dials_with_tls) in [
        ("", Certificates::None, false),
        ("cert=server.crt,key=server.key", Certificates::Given, false),
        ("upstream-ca=ca.crt", Certificates::None, true),
    ] {
        let plan = plan_tls(settings, &pki).unwrap();
        assert_eq!(plan.shape().certificates, serves, "{settings}");
        assert_eq!(plan.route().unwrap().origination.is_some(), dials_with_tls, "{settings}");
    }
}

#[test]
fn both_private_keys_are_known_as_secrets() {
    let pki = pki();
    let settings = "cert=server.crt,key=server.key,client-ca=ca.crt,upstream-ca=ca.crt,upstream-cert=admin.crt,upstream-key=admin.key";
    let secrets = plan_tls(settings, &pki).unwrap().secrets;
    for key in ["server.key", "admin.key"] {
        assert!(secrets.contains(&std::fs::read_to_string(pki.path().join(key)).unwrap()), "{key}");
    }
}

#[test]
fn a_wrong_certificate_is_named_with_its_key() {
    let pki = pki();
    for (settings, cause, help) in [
        ("cert=server.crt", "`cert` and `key` go together", "both"),
        ("cert=server.key,key=server.key", "cert=server.key: it holds no valid certificate", "PEM"),
        ("cert=server.crt,key=server.crt", "key=server.crt: it holds no private key", "PKCS#8"),
        ("cert=server.crt,key=admin.key", "does not belong to the certificate", "issued for"),
        ("upstream-ca=nope", "f.yaml:3: upstream-ca=nope: cannot read", "permissions"),
        ("client-ca=ca.crt", "needs TLS towards clients", "`cert` and `key`"),
        ("upstream-cert=admin.crt,upstream-key=admin.key", "identity to anyone", "`client-ca`"),
        ("lend-to=other", "has nothing to lend", "`upstream-cert`"),
        ("upstream-ca=ca.crt,upstream-name=a b", "`a b` is not a server name", "DNS name"),
    ] {
        assert_invalid(plan_tls(settings, &pki), cause, help);
    }
}
