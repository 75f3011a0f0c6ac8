//! An axum server that prints its port, which may also be given.

use std::time::Duration;

use axum::{routing::get, Router};

async fn price() -> &'static str {
    tokio::time::sleep(Duration::from_millis(200)).await;
    "priced"
}

#[tokio::main]
async fn main() {
    let port = std::env::args().nth(1).unwrap_or("0".into());
    let address = format!("127.0.0.1:{port}");
    let listener = tokio::net::TcpListener::bind(address).await.unwrap();
    println!("{}", listener.local_addr().unwrap().port());
    let routes = Router::new()
        .route("/", get(price))
        .route("/ping", get(|| async { "pong" }));
    axum::serve(listener, routes).await.unwrap();
}
