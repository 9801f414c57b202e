//! A queue's part of the live page, and the pages and changes for those who manage it.

mod change;
mod overview;
mod pages;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::header::ALLOW;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use tenter::Failure;
use tenter_queue::{ErrorKind, Queue};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::REPORTER;
use super::routes::{Frame, View};
use super::shared::Shared;
use super::view::Part;

const FRESH_FOR: Duration = Duration::from_secs(1);
/// How long a manager's request waits for those before it.
const PATIENCE: Duration = Duration::from_secs(10);

/// A status, and a sentence for the manager.
type Refusal = (StatusCode, String);

pub(super) struct Desk {
    queue: Queue,
    pub(super) part: Arc<Shared<Part>>,
    /// Managers' requests reach the database one at a time.
    turn: Arc<Mutex<()>>,
}

impl Desk {
    /// A queue that is shown `alone` supplies the chart and the events as well.
    pub(super) fn new(queue: &Queue, alone: bool) -> Self {
        let read: Queue = queue.clone();
        let part: Arc<Shared<Part>> = Shared::new("the queue", FRESH_FOR, move || Ok(overview::read(&read, alone)?));
        Self { queue: queue.clone(), part, turn: Arc::default() }
    }

    /// The caller has checked that this viewer may manage.
    pub(super) async fn answer(&self, frame: Frame<'_>, request: Request) -> Response {
        let answer: Result<Response, Refusal> = match (request.method(), frame.address.view) {
            (&Method::POST, _) => change::apply(self, &frame.address, request).await,
            (&Method::GET | &Method::HEAD, Some(View::Job)) => pages::job(self, &frame).await,
            (&Method::GET | &Method::HEAD, _) => pages::failed(self, &frame).await,
            _ => return (StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "GET, HEAD, POST")]).into_response(),
        };
        answer.unwrap_or_else(|(status, why)| (status, pages::refusal(&frame, &why)).into_response())
    }

    /// The database's failure is reported on the thread that met it, since the manager may have left by then.
    async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Queue) -> Result<T, tenter_queue::Error> + Send + 'static,
    ) -> Result<T, Refusal> {
        let unavailable = |why: String| -> Refusal { (StatusCode::SERVICE_UNAVAILABLE, why) };
        let turn: OwnedMutexGuard<()> = tokio::time::timeout(PATIENCE, Arc::clone(&self.turn).lock_owned())
            .await
            .map_err(|_| unavailable("The database is busy with an earlier request; try again.".to_owned()))?;
        let queue: Queue = self.queue.clone();
        let ask = move || -> Result<T, Refusal> {
            let _turn: OwnedMutexGuard<()> = turn;
            let answer: Result<Result<T, Refusal>, Failure> = REPORTER.run(|| match work(&queue) {
                Err(bad) if bad.kind() == ErrorKind::InvalidArgument => {
                    Ok(Err((StatusCode::BAD_REQUEST, bad.to_string())))
                }
                answer => Ok(Ok(answer?)),
            });
            answer.unwrap_or_else(|failure| {
                let why: String = failure.to_string();
                REPORTER.log(failure, "the request is answered with 503");
                Err(unavailable(why))
            })
        };
        tokio::task::spawn_blocking(ask).await.map_err(|error| unavailable(error.to_string()))?
    }
}
