//! The `tcp` protocol, and the faults of connections.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use brownout_proto::v1::{ClearRequest, clear_request};
use brownout_proto::{Access, Brownout};

use crate::support::*;

fn echo() -> Serve {
    Serve::before(echo_server("127.0.0.1:0"), "tcp")
}

fn refused(serve: &Serve) -> bool {
    TcpStream::connect(serve.address())
        .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

/// Sends `bytes`, half-closes, and reads to the end.
fn exchange(serve: &Serve, bytes: &[u8]) -> Vec<u8> {
    let stream = dial(serve.address());
    let mut echoed = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| (&stream).write_all(bytes).and_then(|()| stream.shutdown(Shutdown::Write)));
        (&stream).read_to_end(&mut echoed).unwrap();
    });
    echoed
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn is_silent(mut stream: &TcpStream) -> bool {
    stream.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
    let silent = stream.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    silent
}

#[test]
fn bulk_and_half_close_pass_through_unchanged_even_when_delayed() {
    let serve = echo();
    let bytes = noise(30 << 20);
    let expected = [&bytes[..], b"bye"].concat();
    assert!(exchange(&serve, &bytes) == expected);
    serve.inject(
        "inject: {latency: {delay: 30ms, jitter: 30ms, direction: both}}, for: 50ms, every: 80ms",
    );
    assert!(exchange(&serve, &bytes) == expected);
}

#[test]
fn a_reset_is_passed_on_as_a_reset() {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let serve = Serve::before(upstream.local_addr().unwrap(), "tcp");
    let mut client = dial(serve.address());
    client.write_all(b"unread").unwrap();
    // Closing with unread bytes is a reset.
    upstream.accept().unwrap().0.peek(&mut [0]).unwrap();
    assert_eq!(client.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn refuse_needs_no_privilege_and_resets_or_keeps_open_connections() {
    let target = format!("name=t,upstream={}", echo_server("127.0.0.1:0"));
    let drop_privileges = if brownout_net::DialCounter::is_available() {
        "setpriv --bounding-set=-all --inh-caps=-all"
    } else {
        ""
    };
    let serve = Serve::from(&mut words(&format!(
        "{drop_privileges} {BROWNOUT} serve --control 127.0.0.1:0 --target {target}"
    )));
    let open = dial(serve.address());
    roundtrip(&open).unwrap();
    serve.inject("inject: {refuse: {existing: keep}}");
    assert!(refused(&serve) && roundtrip(&open).is_ok());
    assert!(serve.hits().is_null());
    serve.inject("inject: refuse");
    assert_eq!((&open).read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert!(refused(&serve));
    serve.clear();
    roundtrip(&dial(serve.address())).unwrap();
}

#[tokio::test]
async fn a_thousand_cycles_of_refuse_and_heal_lose_nothing() {
    let serve = echo();
    let descriptors =
        || std::fs::read_dir(format!("/proc/{}/fd", serve.process.child.id())).unwrap().count();
    let mut control = Brownout::dial(serve.control(), &Access::default()).await.unwrap().control();
    let everything = ClearRequest { which: Some(clear_request::Which::All(true)) };
    control.clear(everything).await.unwrap();
    let before = descriptors();
    for cycle in 0..1000 {
        crate::control_load::apply(&mut control, rule("t", "inject: refuse")).await.unwrap();
        assert!(refused(&serve), "a dial got through in cycle {cycle}");
        control.clear(everything).await.unwrap();
        roundtrip(&dial(serve.address())).unwrap();
    }
    until("every descriptor is closed", || descriptors() == before);
}

#[test]
fn refused_dials_are_counted_without_their_retransmits() {
    if !counts_dials() {
        return;
    }
    let serve = Serve::start(&format!(
        "--target name=t,listen=[::1]:0,upstream={}",
        echo_server("127.0.0.1:0")
    ));
    serve.inject("inject: refuse");
    assert!((0..3).all(|_| refused(&serve)));
    serve.await_hits(3);
    serve.inject("inject: {blackhole: {connections: new}}");
    // Long enough for the SYN to be sent twice.
    assert_eq!(
        TcpStream::connect_timeout(&serve.address(), Duration::from_millis(1500))
            .unwrap_err()
            .kind(),
        ErrorKind::TimedOut
    );
    serve.clear();
    assert_eq!(serve.hits(), 1);
}

#[test]
fn one_endpoint_of_several_can_be_singled_out() {
    let first = echo_server("127.0.0.1:0");
    let second = echo_server("[::1]:0");
    let serve = Serve::start(&format!(
        "--target name=t,upstream={first} --target name=t,upstream={second}"
    ));
    serve.inject(&format!("inject: refuse, match: {{upstream: '{first}'}}"));
    assert!(refused(&serve));
    roundtrip(&dial(serve.greeting["targets"]["t"][1].as_str().unwrap().parse().unwrap())).unwrap();
}

#[test]
fn a_real_refusal_is_mirrored_until_the_upstream_is_back() {
    let upstream = free_address();
    let serve = Serve::before(upstream, "tcp");
    let first = TcpStream::connect(serve.address()).and_then(|mut stream| stream.read(&mut [0]));
    assert_eq!(first.unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert!(refused(&serve));
    echo_server(upstream);
    serve.await_event("is back");
    roundtrip(&dial(serve.address())).unwrap();
}

#[test]
fn held_bytes_are_delivered_when_the_fault_ends() {
    let serve = echo();
    for fault in ["hang", "blackhole", "{latency: {delay: 1h}}"] {
        let mut open = dial(serve.address());
        roundtrip(&open).unwrap();
        serve.inject(&format!("inject: {fault}"));
        open.write_all(b"held").unwrap();
        serve.await_hits(1);
        assert!(is_silent(&open), "{fault}");
        serve.clear();
        let mut echoed = [0; 4];
        open.read_exact(&mut echoed).unwrap();
        assert_eq!(&echoed, b"held");
    }
}

#[test]
fn a_connection_that_is_never_released_stays_dead_while_new_ones_work() {
    let serve = echo();
    let mut dead = dial(serve.address());
    roundtrip(&dead).unwrap();
    serve.inject("inject: {blackhole: {connections: established}}, times: 1, release: never");
    serve.await_hits(1);
    dead.write_all(b"lost").unwrap();
    roundtrip(&dial(serve.address())).unwrap();
    assert!(is_silent(&dead));
    serve.clear();
    assert_eq!(dead.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn reset_and_cut_end_a_connection() {
    let serve = echo();
    serve.inject("inject: reset, skip: 1, times: 1, match: {client: 127.0.0.0/8}");
    let spared = dial(serve.address());
    roundtrip(&spared).unwrap();
    assert_eq!(
        TcpStream::connect(serve.address())
            .and_then(|mut hit| hit.read(&mut [0]))
            .unwrap_err()
            .kind(),
        ErrorKind::ConnectionReset
    );
    serve.inject("inject: {cut: {afterBytes: 6}}");
    assert_eq!((exchange(&serve, b"a"), serve.hits()), (b"abye".into(), 0.into()));
    assert_eq!(exchange(&serve, b"0123456789"), b"012345");
}

/// Only lower bounds, which a busy machine cannot break.
#[test]
fn slow_faults_take_at_least_their_time_and_lose_nothing() {
    let serve = echo();
    for (fault, length) in [
        ("{latency: {delay: 200ms, direction: both}}", 10),
        ("{bandwidth: {rate: 100kB/s}}", 45_000),
        ("{slice: {size: 1, delay: 40ms}}", 10),
        ("{slowClose: {delay: 400ms}}", 10),
    ] {
        serve.inject(&format!("inject: {fault}"));
        let bytes = noise(length);
        let start = Instant::now();
        assert!(exchange(&serve, &bytes) == [&bytes[..], b"bye"].concat(), "{fault}");
        assert!(start.elapsed() >= Duration::from_millis(400), "{fault}: {:?}", start.elapsed());
    }
}

#[test]
fn a_slice_arrives_by_itself() {
    let serve = echo();
    serve.inject("inject: {slice: {size: 3, delay: 1h}}");
    let mut stream = dial(serve.address());
    let mut buffer = [0; 16];
    stream.write_all(b"01234567").unwrap();
    assert_eq!(stream.read(&mut buffer).unwrap(), 3);
    serve.clear();
    stream.read_exact(&mut buffer[3..8]).unwrap();
    assert_eq!(&buffer[..8], b"01234567");
}

#[test]
fn the_shortest_refusal_resets_every_open_connection() {
    let serve = echo();
    let streams: Vec<_> = (0..100).map(|_| dial(serve.address())).collect();
    streams.iter().for_each(|stream| roundtrip(stream).unwrap());
    serve.inject("inject: refuse, for: 1us");
    for mut stream in &streams {
        assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    }
    roundtrip(&dial(serve.address())).unwrap();
    assert_eq!(serve.hits(), 100);
}
