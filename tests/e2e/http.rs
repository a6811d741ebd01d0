//! The `http` protocol.

use std::io::{Read, Write};
use std::net::Shutdown;

use crate::support::*;

/// Answers with the request's own head.
fn mirror(head: &str) -> String {
    format!("HTTP/1.1 200 Fine\r\nx-Odd-CASE: 1\r\nContent-Length: {}\r\n\r\n{head}", head.len())
}

fn curl(serve: &Serve, path: &str, flags: &str) -> Ran {
    words(&format!("curl -sS -i {flags} http://{}{path}", serve.address())).run()
}

fn raw(address: std::net::SocketAddr, request: &str) -> String {
    let mut stream = dial(address);
    let mut response = String::new();
    stream.write_all(request.as_bytes()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn requests_and_responses_pass_byte_for_byte_with_half_close() {
    let chunked = "HTTP/1.1 200 OK\r\nTrailer: Sum\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nSum: 7\r\n\r\n";
    let origin = http_origin(
        move |head| if head.contains("/chunked") { chunked.into() } else { mirror(head) },
    );
    let serve = Serve::before(origin, "http");
    let request =
        "GET /a%2Fb?x=%20 HTTP/1.1\r\nHost: chosen.test\r\nX-miXed: a\r\nX-miXed: b\r\n\r\n"
            .repeat(2);
    assert_eq!(raw(serve.address(), &request), raw(origin, &request));
    assert_eq!(
        raw(serve.address(), "GET /chunked HTTP/1.1\r\nHost: a\r\nTE: trailers\r\n\r\n")
            .to_lowercase(),
        chunked.to_lowercase()
    );
    assert_has(curl(&serve, "/", "").ok(), &format!("Host: {origin}"));
}

#[test]
fn every_matcher_selects_its_request() {
    let serve = Serve::before(http_origin(mirror), "http");
    for (matcher, path, flags) in [
        ("{method: [put, DELETE]}", "/", "-X PUT"),
        ("{path: '/a b/*'}", "/a%20b/c/d", ""),
        ("{query: {page: 2*}}", "/?a=1&page=20", ""),
        ("{header: {X-Tenant: blue}}", "/", "-H x-tenant:blue"),
        ("[{userAgent: operator/*}, {client: 10.0.0.0/8}]", "/", "-A operator/v1"),
    ] {
        serve.inject(&format!(
            "inject: {{status: {{code: 503, message: '<down>', retryAfter: 7s}}}}, match: {matcher}"
        ));
        let response = curl(&serve, path, flags).ok();
        assert!(
            response.starts_with("HTTP/1.1 503")
                && response.contains("Retry-After: 7")
                && response.ends_with("<down>\n"),
            "{matcher}: {response}"
        );
        assert_has(curl(&serve, "/?page=1", "-H x-tenant:red").ok(), "200 Fine");
    }
}

#[test]
fn each_fault_is_what_curl_sees() {
    let serve = Serve::before(http_origin(mirror), "http");
    for (fault, flags, code, seen) in [
        ("reset", "", 56, "reset by peer"),
        ("{cut: {afterBytes: 3}}", "", 18, "\r\n\r\nGET"),
        ("hang", "-m 0.5", 28, "timed out"),
        ("{hang: {at: handshake}}", "-m 0.5", 28, "timed out"),
        ("{latency: {delay: 1h}}", "-m 0.5", 28, "timed out"),
        ("{bandwidth: {rate: 10B/s}}", "-m 0.5", 28, "timed out"),
        ("{slice: {size: 1}}", "", 0, "200 Fine"),
        ("goaway", "", 0, "Connection: close"),
        ("{goaway: {graceful: false}}", "", 52, "Empty reply"),
        ("{loseResponse: {then: cut}}", "", 52, "Empty reply"),
    ] {
        serve.inject(&format!("inject: {fault}"));
        curl(&serve, "/", flags).exits(code, seen);
        serve.await_hits(1);
    }
    serve.await_event("GET /: the client gave up (injected)");
}

#[test]
fn a_hung_request_is_answered_when_the_fault_ends() {
    let serve = Serve::before(http_origin(mirror), "http");
    serve.inject("inject: hang, times: 1");
    let mut hung = words(&format!("curl -sS http://{}/hung", serve.address())).start();
    serve.await_hits(1);
    curl(&serve, "/", "").ok();
    assert_eq!(hung.output(), "");
    serve.clear();
    hung.finish().exits(0, "GET /hung");
}

#[test]
fn a_dead_upstream_is_never_turned_into_a_response() {
    let serve = Serve::before(free_address(), "http");
    assert_eq!(curl(&serve, "/", "").stdout, "");
    curl(&serve, "/", "").exits(7, "");
}

#[test]
fn a_malformed_request_or_hello_costs_only_its_connection() {
    let pki = Pki::new();
    let origin = http_origin(mirror);
    let plain = Serve::before(origin, "http");
    let secure = Serve::start(&pki.fill(&format!(
        "--target name=t,protocol=http,upstream={origin},cert=@server.crt,key=@server.key"
    )));
    for garbage in [
        "\x16\x03\x01\x00\x05hello",
        "GET\0 / \r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x7f",
        "GET / HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
    ] {
        for serve in [&plain, &secure] {
            let mut stream = dial(serve.address());
            let _ = stream
                .write_all(garbage.as_bytes())
                .and_then(|()| stream.shutdown(Shutdown::Write));
            let mut answer = Vec::new();
            let _ = stream.read_to_end(&mut answer);
            assert!(!answer.starts_with(b"HTTP/1.1 200"));
        }
    }
    curl(&plain, "/", "").exits(0, "200 Fine");
    words(&pki.fill(&format!("curl -sS -i --cacert @ca.crt https://{}/", secure.address())))
        .run()
        .exits(0, "200 Fine");
}

#[test]
fn an_upstream_is_verified_and_its_http_version_is_the_one_offered() {
    let pki = Pki::new();
    let stranger = Pki::new();
    let origin = http_origin(mirror);
    let serving = "protocol=http,cert=@server.crt,key=@server.key";
    let http1_only =
        Serve::start(&pki.fill(&format!("--target name=t,upstream={origin},{serving}")));
    let fetch = |upstream: std::net::SocketAddr, authority: &str| {
        let serve = Serve::start(&pki.fill(&format!(
            "--target name=t,upstream={upstream},{serving},upstream-ca={authority}"
        )));
        (
            words(&pki.fill(&format!(
                "curl -sS -i --http2 --cacert @ca.crt https://{}/version",
                serve.address()
            )))
            .run(),
            serve.events(),
        )
    };
    fetch(http1_only.address(), "@ca.crt").0.exits(0, "HTTP/1.1 200");
    let cluster = Cluster::shared();
    fetch(cluster.address, &cluster.pki.0.path("ca.crt")).0.exits(0, "HTTP/2 200");
    let (refused, events) = fetch(http1_only.address(), &stranger.0.path("ca.crt"));
    assert_eq!(refused.stdout, "");
    assert_has(events, "does not trust the certificate");
}

#[test]
fn an_expectation_can_match_on_a_header_that_is_otherwise_not_recorded() {
    let flags = format!("--target name=t,protocol=http,upstream={} --job", http_origin(mirror));
    let profile = "expect: [sees: {match: {header: {X-Try: '2'}, query: {q: a}}}]";
    let subject = |header| {
        [
            "curl",
            "-so",
            "/dev/null",
            "-H",
            header,
            "-H",
            "X-Other: private",
            "http://{target:t}/?q=a&key=private",
        ]
    };
    let passed = judge(profile, &flags, &subject("X-Try: 2"));
    // The `armed` record holds the command line, and with it the subject's arguments.
    let passed = passed.is("pass", "");
    let mut traffic = passed.journal.lines().filter(|line| !line.contains("\"armed\""));
    assert_eq!(traffic.find(|line| line.contains("private")), None);
    judge(profile, &flags, &subject("X-Try: 1")).is("fail", "no matching request");
}
