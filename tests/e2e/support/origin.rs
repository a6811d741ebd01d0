//! Small servers to put Brownout in front of.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use super::PATIENCE;

fn serve(listener: TcpListener, handle: impl Fn(TcpStream) + Clone + Send + 'static) -> SocketAddr {
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let handle = handle.clone();
            std::thread::spawn(move || handle(stream));
        }
    });
    address
}

/// Sends back what it gets, and says goodbye after the client's half-close.
pub fn echo_server(address: impl std::net::ToSocketAddrs) -> SocketAddr {
    serve(TcpListener::bind(address).unwrap(), |stream| {
        let _ = std::io::copy(&mut &stream, &mut &stream).and_then(|_| (&stream).write_all(b"bye"));
    })
}

/// HTTP/1.1. `respond` gets a request's head and gives the whole response.
pub fn http_origin(respond: impl Fn(&str) -> String + Clone + Send + 'static) -> SocketAddr {
    serve(TcpListener::bind("127.0.0.1:0").unwrap(), move |stream| {
        let mut reader = BufReader::new(&stream);
        let mut head = String::new();
        while reader.read_line(&mut head).is_ok_and(|length| length > 0) {
            if head.ends_with("\r\n\r\n")
                && (&stream).write_all(respond(&std::mem::take(&mut head)).as_bytes()).is_err()
            {
                return;
            }
        }
    })
}

pub fn dial(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Through an echo server.
pub fn roundtrip(mut stream: &TcpStream) -> Result<(), std::io::ErrorKind> {
    let mut echoed = [0; 4];
    stream
        .write_all(b"ping")
        .and_then(|()| stream.read_exact(&mut echoed))
        .map_err(|error| error.kind())?;
    assert_eq!(&echoed, b"ping");
    Ok(())
}
