//! Refusing and silent sockets, as a client's kernel sees them.

#![allow(clippy::unwrap_used)]

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use brownout_net::{Listener, Mode};
use socket2::{Domain, Socket, Type};

fn dial(address: SocketAddr) -> Result<TcpStream, ErrorKind> {
    TcpStream::connect(address).map_err(|error| error.kind())
}

#[tokio::test]
async fn a_refusing_listener_keeps_its_port_and_accepts_again() {
    for address in ["127.0.0.1:0", "[::1]:0"] {
        let listener =
            Listener::bind(&brownout_net::Network::default(), address.parse().unwrap()).unwrap();
        let mut acceptor = listener.acceptor();
        let address = listener.address();
        for _ in 0..3 {
            let before = dial(address).unwrap();
            listener.set_fault(Mode::Refusing).unwrap();
            assert_eq!(dial(address).unwrap_err(), ErrorKind::ConnectionRefused);
            assert_eq!(
                acceptor.accept().await.unwrap().1,
                before.local_addr().unwrap(),
                "a complete connection is kept"
            );

            let thief = Socket::new(Domain::for_address(address), Type::STREAM, None).unwrap();
            thief.set_reuse_address(true).unwrap();
            assert!(!cfg!(target_os = "linux") || thief.bind(&address.into()).is_err());
            drop(thief);

            listener.set_fault(Mode::Open).unwrap();
            let after = dial(address).unwrap();
            assert_eq!(acceptor.accept().await.unwrap().1, after.local_addr().unwrap());
        }
    }
}

#[test]
fn the_end_of_a_fault_does_not_hide_an_upstream_that_is_down() {
    let listener =
        Listener::bind(&brownout_net::Network::default(), "127.0.0.1:0".parse().unwrap()).unwrap();
    listener.set_fault(Mode::Refusing).unwrap();
    listener.set_upstream_down(true).unwrap();
    listener.set_fault(Mode::Open).unwrap();
    assert!(dial(listener.address()).is_err());
    listener.set_upstream_down(false).unwrap();
    assert!(dial(listener.address()).is_ok());
}

#[test]
#[cfg(target_os = "linux")]
fn a_silent_listener_lets_dials_time_out() {
    for address in ["127.0.0.1:0", "[::1]:0"] {
        let listener =
            Listener::bind(&brownout_net::Network::default(), address.parse().unwrap()).unwrap();
        listener.set_fault(Mode::Silent).unwrap();
        assert_eq!(
            TcpStream::connect_timeout(&listener.address(), Duration::from_millis(200))
                .unwrap_err()
                .kind(),
            ErrorKind::TimedOut
        );
        listener.set_fault(Mode::Open).unwrap();
        assert!(dial(listener.address()).is_ok());
    }
}
