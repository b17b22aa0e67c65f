//! The page's server. It binds loopback only, and below an unguessable token it has a list of names:
//! no part of a request ever becomes a path.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};
use tiny_http::{Header, Method, ReadWrite, Request, Response};
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::{Role, WebSocketConfig};

const PAGE: &str = r#"<!doctype html><title>epdiff</title><script type="module" src="page.mjs"></script>"#;
const SCRIPT: &str = include_str!("page.mjs");
const HTML: &str = "text/html";
const JAVASCRIPT: &str = "text/javascript";
const BINARY: &str = "application/octet-stream";

/// The browser outlives a crashed tab and says nothing, but it closes this; a tab that is only busy keeps it.
pub type Socket = tungstenite::WebSocket<Box<dyn ReadWrite + Send>>;

pub struct Server {
    pub url: String,
    pub sockets: Receiver<Socket>,
    site: Arc<Site>,
    http: Arc<tiny_http::Server>,
}

struct Site {
    /// `/TOKEN/`
    root: String,
    files: Mutex<Files>,
    sockets: Sender<Socket>,
}

#[derive(Default)]
struct Files {
    offered: HashMap<String, PathBuf>,
    sent: HashSet<PathBuf>,
}

impl Server {
    pub fn start() -> Result<Self> {
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(|error| anyhow!("cannot draw a token: {error}"))?;
        let http = tiny_http::Server::http((Ipv4Addr::LOCALHOST, 0));
        let http = Arc::new(http.map_err(|error| anyhow!("cannot listen on loopback: {error}"))?);
        let (sender, sockets) = mpsc::channel();
        let site =
            Arc::new(Site { root: format!("/{}/", hex::encode(token)), files: Mutex::default(), sockets: sender });
        let url = format!("http://{}{}", http.server_addr(), site.root);
        let server = Self { url, sockets, site: site.clone(), http: http.clone() };
        std::thread::spawn(move || {
            for request in http.incoming_requests() {
                let site = site.clone();
                std::thread::spawn(move || site.answer(request));
            }
        });
        Ok(server)
    }

    /// Serves these files by these names, and no longer any others.
    pub fn offer(&self, files: impl IntoIterator<Item = (String, PathBuf)>) {
        self.site.files().offered = files.into_iter().collect();
    }

    pub fn has_sent(&self, file: &Path) -> bool {
        self.site.files().sent.contains(file)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.http.unblock();
    }
}

impl Site {
    fn answer(&self, request: Request) -> std::io::Result<()> {
        let name = request.url().strip_prefix(&self.root).map(str::to_owned);
        match (request.method(), name.as_deref()) {
            (Method::Get, Some("")) => respond(request, Response::from_data(PAGE), HTML),
            (Method::Get, Some("page.mjs")) => respond(request, Response::from_data(SCRIPT), JAVASCRIPT),
            (Method::Get, Some("socket")) => self.connect(request),
            (Method::Get, Some(name)) => self.send_file(request, name),
            _ => request.respond(Response::empty(404)),
        }
    }

    fn send_file(&self, request: Request, name: &str) -> std::io::Result<()> {
        let Some(path) = self.files().offered.get(name).cloned() else { return request.respond(Response::empty(404)) };
        let content_type = match name.rsplit('.').next() {
            Some("mjs") => JAVASCRIPT,
            Some("wasm") => "application/wasm",
            _ => BINARY,
        };
        let response = Response::from_file(File::open(&path)?);
        self.files().sent.insert(path);
        respond(request, response, content_type)
    }

    fn connect(&self, request: Request) -> std::io::Result<()> {
        let Some(key) = request.headers().iter().find(|header| header.field.equiv("Sec-WebSocket-Key")) else {
            return request.respond(Response::empty(400));
        };
        let accepted = header("Sec-WebSocket-Accept", &derive_accept_key(key.value.as_bytes()));
        let stream = request.upgrade("websocket", Response::empty(101).with_header(accepted));
        // One message holds all the logits of a call.
        let unlimited = WebSocketConfig::default().max_message_size(None).max_frame_size(None);
        let socket = Socket::from_raw_socket(stream, Role::Server, Some(unlimited));
        self.sockets.send(socket).map_err(|_| std::io::ErrorKind::BrokenPipe.into())
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn respond(request: Request, mut response: Response<impl Read>, content_type: &str) -> std::io::Result<()> {
    let headers = [
        ("Content-Type", content_type),
        ("Cache-Control", "no-store"),
        // WebAssembly has threads only in a page that is isolated.
        ("Cross-Origin-Opener-Policy", "same-origin"),
        ("Cross-Origin-Embedder-Policy", "require-corp"),
    ];
    for (name, value) in headers {
        response.add_header(header(name, value));
    }
    // The runtime needs the length to load a file of more than 2 GB.
    request.respond(response.with_chunked_threshold(usize::MAX))
}

fn header(name: &str, value: &str) -> Header {
    Header::from_bytes(name, value).expect("these headers are ASCII")
}
