//! The page's server. It binds loopback only, and below an unguessable token it has a list of names:
//! no part of a request ever becomes a path.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Write};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use tiny_http::{Header, Method, Request, Response};

const PAGE: &str = r#"<!doctype html><title>epdiff</title><script type="module" src="page.mjs"></script>"#;
const SCRIPT: &str = include_str!("page.mjs");
const HTML: &str = "text/html";
const JAVASCRIPT: &str = "text/javascript";
const BINARY: &str = "application/octet-stream";
const PULSE: Duration = Duration::from_millis(100);

pub enum Event {
    /// The page's answer to the last command. The response to it is the next command.
    Exchange(Box<Request>),
    PageGone,
}

pub struct Server {
    pub url: String,
    pub events: Receiver<Event>,
    site: Arc<Site>,
    http: Arc<tiny_http::Server>,
}

struct Site {
    /// `/TOKEN/`
    root: String,
    files: Mutex<Files>,
    events: Sender<Event>,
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
        let (sender, events) = mpsc::channel();
        let site =
            Arc::new(Site { root: format!("/{}/", hex::encode(token)), files: Mutex::default(), events: sender });
        let url = format!("http://{}{}", http.server_addr(), site.root);
        let server = Self { url, events, site: site.clone(), http: http.clone() };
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
            (Method::Post, Some("exchange")) => self.tell(Event::Exchange(request.into())),
            (Method::Post, Some("lifeline")) => {
                let _ = pulse(request);
                self.tell(Event::PageGone)
            }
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

    fn tell(&self, event: Event) -> std::io::Result<()> {
        self.events.send(event).map_err(|_| std::io::ErrorKind::BrokenPipe.into())
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Answers an exchange in one write. In two, the second would wait 40 ms for the first to be acknowledged.
pub fn send_command(request: Request, message: &[u8]) -> std::io::Result<()> {
    let head = format!("HTTP/1.1 200 OK\r\nContent-Type: {BINARY}\r\nContent-Length: {}\r\n\r\n", message.len());
    let mut connection = request.into_writer();
    connection.write_all(&[head.as_bytes(), message].concat())?;
    connection.flush()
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
        response.add_header(Header::from_bytes(name, value).expect("these headers are ASCII"));
    }
    // The runtime needs the length to load a file of more than 2 GB.
    request.respond(response.with_chunked_threshold(usize::MAX))
}

/// A response that never ends. The browser outlives a crashed tab and says nothing, but it closes that
/// tab's connections; a tab that is only busy keeps them.
fn pulse(request: Request) -> std::io::Result<()> {
    let mut connection = request.into_writer();
    write!(connection, "HTTP/1.1 200 OK\r\nContent-Type: {BINARY}\r\nConnection: close\r\n\r\n")?;
    loop {
        connection.write_all(b".")?;
        connection.flush()?;
        std::thread::sleep(PULSE);
    }
}
