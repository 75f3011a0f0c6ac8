//! An axum server that prints its port.

use std::time::Duration;

use axum::{routing::get, Router};

async fn price() -> &'static str {
    tokio::time::sleep(Duration::from_millis(200)).await;
    "priced"
}

#[tokio::main]
async fn main() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("{}", listener.local_addr().unwrap().port());
    let routes = Router::new().route("/", get(price));
    axum::serve(listener, routes).await.unwrap();
}
