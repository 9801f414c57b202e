//! From a request to a page, an asset or a change.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::{Method, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::chart::Range;
use super::shared::{Reading, Shared};
use super::view::{Level, Part};
use super::wall::Wall;
use super::{Access, Dashboard, REPORTER, guard};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // With `no-referrer`, a browser would give our own forms the origin `null`.
    (header::REFERRER_POLICY, "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// The query, which says which page is meant.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Address {
    pub(super) asset: Option<String>,
    pub(super) view: Option<View>,
    pub(super) range: Option<Range>,
    /// The table that is shown in full.
    pub(super) all: Option<String>,
    pub(super) name: Option<String>,
    pub(super) id: Option<i64>,
    pub(super) before: Option<i64>,
    /// How many jobs the change that led here applied to.
    pub(super) retried: Option<u64>,
    pub(super) deleted: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum View {
    Failed,
    Job,
}

impl Address {
    pub(super) fn link(&self) -> String {
        format!("?{}", serde_urlencoded::to_string(self).expect("an address is flat"))
    }
}

/// What every page has around it.
pub(super) struct Frame<'a> {
    pub(super) title: &'a str,
    pub(super) address: Address,
    pub(super) level: Level,
    /// Whether there is a queue, and this viewer may manage it.
    pub(super) manages: bool,
    pub(super) is_queue_alone: bool,
}

pub(super) async fn answer(State(dashboard): State<Arc<Dashboard>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    match guard::ask(dashboard.guard.as_ref(), &head).await {
        Access::Denied => StatusCode::NOT_FOUND.into_response(),
        access => (HEADERS, route(&dashboard, access, Request::from_parts(head, body)).await).into_response(),
    }
}

async fn route(dashboard: &Dashboard, access: Access, request: Request) -> Response {
    let address: Address = match serde_urlencoded::from_str(request.uri().query().unwrap_or("")) {
        Ok(address) => address,
        Err(error) => return (StatusCode::BAD_REQUEST, format!("No page has that address: {error}.")).into_response(),
    };
    let is_read: bool = [Method::GET, Method::HEAD].contains(request.method());
    if let (true, Some(name)) = (is_read, &address.asset) {
        return asset(name);
    }
    let is_wall: bool = is_read && address.view.is_none();
    if !is_wall && access < Access::Manage {
        return (StatusCode::FORBIDDEN, "You may view this dashboard, but not manage its jobs.").into_response();
    }
    let frame: Frame<'_> = Frame {
        title: &dashboard.title,
        address,
        level: Level::Calm,
        manages: access >= Access::Manage && dashboard.queue_part().is_some(),
        is_queue_alone: dashboard.process.is_none(),
    };
    if is_wall {
        let sources = dashboard.process.iter().chain(dashboard.queue_part()).chain(&dashboard.hub);
        let readings: Vec<Reading<Part>> = join_all(sources.map(Shared::get)).await;
        return page(&Wall::new(frame, &readings));
    }
    #[cfg(feature = "queue")]
    if let Some(desk) = &dashboard.queue {
        return desk.answer(frame, request).await;
    }
    (StatusCode::NOT_FOUND, "This dashboard has no queue.").into_response()
}

impl Dashboard {
    fn queue_part(&self) -> Option<&Arc<Shared<Part>>> {
        #[cfg(feature = "queue")]
        return self.queue.as_ref().map(|desk| &desk.part);
        #[cfg(not(feature = "queue"))]
        None
    }
}

pub(super) fn page(template: &impl Template) -> Response {
    match template.render() {
        Ok(html) => Html(html).into_response(),
        Err(error) => {
            REPORTER.report(error.into(), "the request is answered with 500");
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        }
    }
}

fn asset(name: &str) -> Response {
    const SVG: &str = "image/svg+xml";
    let (kind, text): (&str, &'static str) = match name {
        "style" => ("text/css; charset=utf-8", include_str!("assets/style.css")),
        "script" => ("text/javascript; charset=utf-8", include_str!("assets/script.js")),
        "calm" => (SVG, include_str!("assets/calm.svg")),
        "attention" => (SVG, include_str!("assets/attention.svg")),
        "trouble" => (SVG, include_str!("assets/trouble.svg")),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    ([(header::CONTENT_TYPE, kind)], text).into_response()
}
