//! dig, through Brownout, to CoreDNS.

use std::io::{Read, Write};
use std::net::{SocketAddr, UdpSocket};

use crate::support::*;

const ZONE: &str = "$ORIGIN test.\n$TTL 60\n@ SOA ns admin 7 60 60 60 60\n@ NS ns\nns A 192.0.2.1\netcd-0 A 192.0.2.10\n\
                    etcd-0 AAAA 2001:db8::10\nweb A 192.0.2.20\n_etcd._tcp SRV 0 0 2379 etcd-0\nodd TYPE65280 \\# 2 beef\n";

fn corefile(folder: &Folder, port: u16, bind: &str) -> String {
    let long: String = (0..20).map(|n| format!("long TXT {n}-{}\n", "x".repeat(100))).collect();
    let zone = folder.write("zone", format!("{ZONE}{long}"));
    folder.write(
        "Corefile",
        format!("test:{port} {{\n {bind}\n file {zone}\n transfer {{\n to *\n }}\n}}\n"),
    )
}

fn coredns(address: SocketAddr) -> (Running, Folder) {
    let folder = Folder::new();
    let mut process = words(&format!(
        "coredns -conf {}",
        corefile(&folder, address.port(), "bind 127.0.0.1 ::1")
    ))
    .start();
    process.expect("CoreDNS-");
    (process, folder)
}

fn setup() -> (SocketAddr, Serve, impl Sized) {
    let upstream = free_address();
    let server = coredns(upstream);
    (upstream, Serve::before(upstream, "dns"), server)
}

/// The reply, without what differs from one query to the next.
fn dig(server: SocketAddr, query: &str) -> String {
    let options = "+tries=1 +time=30 +qid=7 +nocookie +nocmd +nostats";
    let text =
        words(&format!("dig {options} -p {} @{} {query}", server.port(), server.ip())).run().text();
    text.lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
fn nxdomain_hits_matching_names_and_others_get_the_upstreams_own_answer() {
    let (upstream, serve, _server) = setup();
    serve.ctl("apply etcd-names-nxdomain --set outage=1h --map dns=t").run().ok();
    for transport in ["+notcp", "+tcp"] {
        let reply = dig(serve.address(), &format!("{transport} ETCD-0.test"));
        for part in [
            "status: NXDOMAIN",
            " ra;",
            "EDNS: version: 0",
            ";ETCD-0.test.",
            "AUTHORITY SECTION:\ntest. 0 IN SOA",
        ] {
            assert_has(&reply, part);
        }
        let queries = [
            "web.test",
            "+noedns web.test",
            "+dnssec +subnet=192.0.2.0/24 web.test",
            "_etcd._tcp.test SRV",
            "odd.test TYPE65280",
        ];
        for query in queries.into_iter().chain([
            "missing.test",
            "+bufsize=4096 long.test TXT",
            "+noedns +ignore long.test TXT",
        ]) {
            let query = format!("{transport} {query}");
            assert_has(dig(upstream, &query), "status: N");
            assert_eq!(dig(serve.address(), &query), dig(upstream, &query), "{query}");
        }
    }
    assert_has(dig(serve.address(), "test AXFR"), "web.test. 60 IN A 192.0.2.20");
    assert_eq!(serve.hits(), 2);
}

#[test]
fn each_fault_is_what_dig_sees() {
    let (_, serve, _server) = setup();
    for (keys, query, seen) in [
        (
            "inject: {nodata: {ttl: 30s}}",
            "web.test",
            &["status: NOERROR", "ANSWER: 0", "test. 30 IN SOA", " 86400 30"][..],
        ),
        ("inject: servfail, match: {type: aaaa}", "+tcp etcd-0.test AAAA", &["status: SERVFAIL"]),
        ("inject: servfail, match: {type: aaaa}", "etcd-0.test A", &["192.0.2.10"]),
        ("inject: dnsRefused, match: {name: Web.Test.}", "web.test", &["status: REFUSED"]),
        ("inject: truncate", "+ignore web.test", &[" tc ", "ANSWER: 0"]),
        (
            "inject: {truncate: {keep: 3}}",
            "+ignore +bufsize=4096 long.test TXT",
            &[" tc ", "ANSWER: 3,"],
        ),
        (
            "inject: {truncate: {keep: 3}}",
            "+bufsize=4096 long.test TXT",
            &["Truncated", "ANSWER: 20,"],
        ),
        ("inject: {truncate: {keep: 1}}", "+ignore web.test", &["flags: qr aa rd;", "192.0.2.20"]),
        ("inject: truncate", "web.test", &["Truncated, retrying in TCP mode", "192.0.2.20"]),
        (
            "inject: {answer: {addresses: [198.51.100.1, '2001:db8::1'], ttl: 5s}}",
            "web.test",
            &["ANSWER: 1,", "web.test. 5 IN A 198.51.100.1"],
        ),
        (
            "inject: {answer: {addresses: 198.51.100.1}}",
            "etcd-0.test AAAA",
            &["status: NOERROR", "ANSWER: 0"],
        ),
        ("inject: hang", "+time=1 web.test", &["timed out"]),
        ("inject: hang, match: {transport: udp}", "+tcp web.test", &["192.0.2.20"]),
        ("inject: {latency: {delay: 1h}}", "+time=1 web.test", &["timed out"]),
        ("inject: {latency: {delay: 50ms, direction: both}}", "web.test", &["192.0.2.20"]),
        ("inject: blackhole", "+time=1 web.test", &["timed out"]),
        ("inject: refuse", "web.test", &["connection refused"]),
        ("inject: refuse", "+tcp web.test", &["connection refused"]),
        ("inject: reset, match: {transport: tcp}", "+tcp web.test", &["connection reset"]),
        (
            "inject: {cut: {afterBytes: 5}}, match: {transport: tcp}",
            "+tcp web.test",
            &["end of file"],
        ),
    ] {
        serve.inject(keys);
        let reply = dig(serve.address(), query);
        assert!(seen.iter().all(|part| reply.contains(part)), "{keys}:\n{reply}");
    }
    serve.clear();
    assert_has(dig(serve.address(), "web.test"), "192.0.2.20");
}

#[test]
fn ipv6_works_on_both_sides() {
    let upstream = free_address();
    let _server = coredns(upstream);
    let serve = Serve::start(&format!(
        "--target name=t,protocol=dns,listen=[::1]:0,upstream=[::1]:{}",
        upstream.port()
    ));
    serve.inject("inject: refuse");
    assert_has(dig(serve.address(), "web.test"), "connection refused");
    serve.clear();
    for transport in ["+notcp", "+tcp"] {
        assert_has(dig(serve.address(), &format!("{transport} etcd-0.test AAAA")), "2001:db8::10");
    }
}

#[test]
fn an_upstream_may_be_link_local_with_a_zone() {
    if !privileged(
        words("unshare --user --map-root-user --net true").run().code == Some(0),
        "a network namespace",
    ) {
        return;
    }
    let folder = Folder::new();
    let profile = folder.write(
        "p.yaml",
        rule("dns", "inject: nxdomain, match: {upstream: 'fe80::1%lo'}, skip: 2, times: 1")
            + "\nexpect: [succeeds]",
    );
    let script = format!(
        "ip link set lo up; ip address add fe80::1/64 dev lo nodad; coredns -conf {} &
         until dig +short +tries=1 +time=1 @::1 web.test >/dev/null; do sleep 0.1; done
         {BROWNOUT} run {profile} --target name=dns,protocol=dns,listen=127.0.0.1:5353,upstream=fe80::1%lo -- \
           dig -p 5353 @127.0.0.1 +noall +answer +comments web.test etcd-0.test +tcp ns.test; status=$?; kill $!; exit $status",
        corefile(&folder, 53, "")
    );
    let said = words("unshare --user --map-root-user --net sh -c")
        .arg(script)
        .run()
        .exits(0, "PASS")
        .text();
    ["192.0.2.20", "192.0.2.10", "NXDOMAIN"].into_iter().for_each(|part| assert_has(&said, part));
}

#[test]
fn a_malformed_packet_costs_only_itself() {
    let (_, serve, _server) = setup();
    serve.inject("inject: nxdomain, match: {name: etcd-*}");
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let pointer_loop = b"\0\x01\x01\0\0\x01\0\0\0\0\0\0\xc0\x0c\0\x01\0\x01".to_vec();
    let noise =
        (0..300).map(|length| std::iter::repeat_with(|| random.u8(..128)).take(length).collect());
    noise
        .chain([pointer_loop])
        .for_each(|packet: Vec<u8>| _ = socket.send_to(&packet, serve.address()).unwrap());
    let mut stream = dial(serve.address());
    stream.write_all(b"\0\x03abc").unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    assert_has(dig(serve.address(), "web.test"), "192.0.2.20");
    assert_has(dig(serve.address(), "etcd-0.test"), "NXDOMAIN");
}

#[test]
fn an_upstream_that_refuses_udp_is_mirrored_until_it_is_back() {
    let upstream = free_address();
    let serve = Serve::before(upstream, "dns");
    dig(serve.address(), "+time=1 web.test");
    serve.await_event("is down");
    assert_has(dig(serve.address(), "web.test"), "connection refused");
    let _server = coredns(upstream);
    serve.await_event("is back");
    assert_has(dig(serve.address(), "web.test"), "192.0.2.20");
}

#[test]
fn the_built_in_passes_a_resolver_that_asks_again_and_fails_one_that_does_not() {
    let upstream = free_address();
    let _server = coredns(upstream);
    let flags = format!("--target name=dns,protocol=dns,upstream={upstream} --set outage=4s --job");
    let resolve = "dig +short -p ${BROWNOUT_TARGET_DNS#*:} @127.0.0.1 etcd-0.test | grep 192";
    judge(
        "etcd-names-nxdomain",
        &flags,
        &["sh", "-c", &format!("until {resolve}; do sleep 0.3; done")],
    )
    .is("pass", "back at work");
    judge("etcd-names-nxdomain", &flags, &["sh", "-c", resolve])
        .is("fail", "A etcd-0.test: NXDOMAIN (injected)");
}

#[test]
fn ovn_3556_a_partial_answer_is_taken_for_the_whole() {
    let upstream = free_address();
    let _server = coredns(upstream);
    let flags = format!(
        "--target name=dns,protocol=dns,upstream={upstream} --isolate never --job --no-control"
    );
    let trial = |options: &str| {
        let lookup = format!(
            "dig @127.0.0.1 -p ${{BROWNOUT_TARGET_DNS#*:}} +short +bufsize=4096 {options} long.test TXT"
        );
        judge("dns-truncated", &flags, &["sh", "-c", &lookup])
    };
    trial("").is("pass", "");
    assert_eq!(trial("+ignore").is("fail", "").failed(), ["asksOverTcp"]);
}
