//! Gets each URL with reqwest, and prints what it makes of the reply.

#[tokio::main(flavor = "current_thread")]
async fn main() -> reqwest::Result<()> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    for url in std::env::args().skip(1) {
        match reqwest::get(url).await?.error_for_status() {
            Ok(reply) => println!("reqwest: {}", reply.text().await?),
            Err(error) => println!("reqwest: {:?}", error.status()),
        }
    }
    Ok(())
}
