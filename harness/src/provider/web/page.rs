//! A page with the package loaded: one command at a time, and a failure if the page goes away.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use tiny_http::Request;

use super::Api;
use super::browser::Browser;
use super::locate::Files;
use super::protocol::{self, Command, Reply, Tensors, Versions};
use super::server::{Event, Server, send_command};
use crate::model::onnx::Tensor;
use crate::terms::{Failure, FailureKind};

const POLL: Duration = Duration::from_millis(100);

pub struct Page {
    /// The runtime fixes this when it loads.
    threads: Option<usize>,
    /// The request that waits for the next command. A page that failed is given none.
    waiting: Option<Box<Request>>,
    package: Vec<(String, PathBuf)>,
    browser: Browser,
    server: Server,
}

impl Page {
    pub fn load(api: Api, files: &Files, threads: Option<usize>, scratch: &Path) -> Result<(Self, Versions)> {
        let named =
            |file: &PathBuf| (file.file_name().unwrap_or_default().to_string_lossy().into_owned(), file.clone());
        let package = vec![named(&files.bundle), named(&files.loader), named(&files.wasm)];
        let server = Server::start()?;
        let browser = Browser::open(&files.browser, api, &server.url, scratch)?;
        let mut page = Self { threads, waiting: None, package, browser, server };
        page.offer([]);
        page.listen()?;
        let versions = page.ask(&Command::Load { api, bundle: &named(&files.bundle).0, threads })?;
        Ok((page, versions))
    }

    /// An exception can leave the runtime in any state, so no later trial runs in the page that had one.
    pub fn serves(&self, threads: Option<usize>) -> bool {
        self.waiting.is_some() && self.threads == threads
    }

    /// Serves the package and these files of a model, and no longer those of the last one.
    pub fn offer(&self, model: impl IntoIterator<Item = (String, PathBuf)>) {
        self.server.offer(self.package.iter().cloned().chain(model));
    }

    pub fn has_loaded(&self, file: &Path) -> bool {
        self.server.has_sent(file)
    }

    pub fn ask<T: DeserializeOwned>(&mut self, command: &Command) -> Result<T> {
        Ok(self.exchange(command, &[])?.0)
    }

    pub fn exchange<T: DeserializeOwned>(
        &mut self,
        command: &Command,
        tensors: &[(&str, &Tensor)],
    ) -> Result<(T, Tensors)> {
        let message = protocol::encode(command, tensors)?;
        let request = self.waiting.take().context("the page has already failed")?;
        // A page that is gone shows as an event.
        let _ = send_command(*request, &message);
        let (reply, tensors) = self.listen()?;
        Ok((serde_json::from_value(reply.value).context("the page answered out of turn")?, tensors))
    }

    /// A hang is left to the supervisor, which ends the worker and with it the browser.
    fn listen(&mut self) -> Result<(Reply, Tensors)> {
        let mut request = loop {
            match self.server.events.recv_timeout(POLL) {
                Ok(Event::Exchange(request)) => break request,
                Ok(Event::PageGone) => bail!(self.crash()),
                Err(_) if self.browser.cause_of_death().is_some() => bail!(self.crash()),
                Err(_) => {}
            }
        };
        let (reply, tensors) = match protocol::decode(request.as_reader()) {
            Ok(message) => message,
            Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                bail!("the page's reply is garbled: {error}")
            }
            Err(_) => bail!(self.crash()),
        };
        reply.log.iter().for_each(|line| eprintln!("{}", console::strip_ansi_codes(line)));
        match reply.failure {
            // An ordinary error, so that it gains the context of the step that met it.
            Some(Failure { kind: FailureKind::Error, message }) => bail!("{}", console::strip_ansi_codes(&message)),
            Some(failure) => bail!(failure),
            None => self.waiting = Some(request),
        }
        Ok((reply, tensors))
    }

    fn crash(&mut self) -> Failure {
        // A dying browser drops its connections a moment before it has an exit status.
        std::thread::sleep(POLL);
        let message = self.browser.cause_of_death().unwrap_or("the browser's tab crashed".into());
        Failure::new(FailureKind::Crash, message)
    }
}
