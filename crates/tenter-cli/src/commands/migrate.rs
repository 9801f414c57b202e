//! `tenter migrate`.

use serde_json::json;
use tenter_queue::{FORMAT_VERSION, Queue};

use crate::database::Database;
use crate::error::{Exit, Result};
use crate::output::Output;

pub(super) fn run(database: &Database, out: &mut Output) -> Result<()> {
    let migrated: bool = match database.open() {
        Ok(_) => false,
        // A format that is too new is refused again below.
        Err(error) if error.exit == Exit::NoQueue => true,
        Err(error) => return Err(error),
    };
    let queue: Queue = database.open_with(|builder| builder.create(true).migrate(true))?;
    let sentence: String =
        format!("{queue} is {} in format {FORMAT_VERSION}.", if migrated { "now" } else { "already" });
    out.report(&sentence, &json!({ "database": queue.to_string(), "format": FORMAT_VERSION, "migrated": migrated }))
}
