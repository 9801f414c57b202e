//! The `Transactions` trait, on a real SQLite database.

use std::path::PathBuf;

use rusqlite::Connection;
use tenter::{ErrorKind, Executor, Failure, Transactions};

use crate::support::{LIMIT, WAYS_TO_FAIL, case, error_of, logs_of, only_failure};

#[derive(Clone)]
struct Database(PathBuf);

impl Transactions for Database {
    type Transaction = Connection;

    fn begin(&self) -> Result<Connection, Failure> {
        let connection = Connection::open(&self.0)?;
        connection.busy_timeout(LIMIT)?;
        connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA foreign_keys = ON; BEGIN IMMEDIATE")?;
        Ok(connection)
    }

    fn commit(&self, tx: Connection) -> Result<(), Failure> {
        Ok(tx.execute_batch("COMMIT")?)
    }

    fn rollback(&self, tx: Connection) -> Result<(), Failure> {
        Ok(tx.execute_batch("ROLLBACK")?)
    }
}

impl Database {
    fn new(dir: &tempfile::TempDir) -> Self {
        let db = Self(dir.path().join("shop.db"));
        let schema = "CREATE TABLE product (id INTEGER PRIMARY KEY, price INTEGER);
                      CREATE TABLE sale (product REFERENCES product DEFERRABLE INITIALLY DEFERRED);
                      INSERT INTO product SELECT value, 0 FROM json_each('[0,1,2,3,4,5,6,7,8,9]')";
        db.transaction(|tx| Ok(tx.execute_batch(schema)?)).unwrap();
        db
    }

    fn prices(&self) -> String {
        let query = "SELECT group_concat(price, '' ORDER BY id) FROM product";
        self.transaction(|tx| Ok(tx.query_row(query, [], |row| row.get(0))?)).unwrap()
    }
}

#[test]
fn ten_threads_each_have_a_transaction_and_a_failed_task_leaves_nothing_behind() {
    case(|case| {
        let dir = tempfile::tempdir().unwrap();
        let (db, ex) = (Database::new(&dir), Executor::on(&case.pool(10)));
        for id in 0..10_u8 {
            let db = db.clone();
            let task = ex.spawn(move |_| {
                db.transaction(|tx| {
                    tx.execute("UPDATE product SET price = 1 WHERE id = ?", [id])?;
                    WAYS_TO_FAIL.get(usize::from(id)).map_or(Ok(()), |fail| fail())
                })
            });
            task.unwrap();
        }
        let error = error_of(ex.wait(), ErrorKind::Job);
        assert!(error.failures().iter().all(|failure| failure.location().unwrap().0.ends_with("support/mod.rs")));
        assert_eq!(db.prices(), "0011111111");
        case.assert_reported(2, 0);
    });
}

#[test]
fn a_failed_commit_is_the_callers_and_a_failed_rollback_is_logged() {
    case(|case| {
        let dir = tempfile::tempdir().unwrap();
        let (db, pool) = (Database::new(&dir), case.pool(1));
        let refused =
            db.transaction(|tx| Ok(tx.execute_batch("UPDATE product SET price = 1; INSERT INTO sale VALUES (99)")?));
        assert!(refused.unwrap_err().to_string().contains("FOREIGN KEY"));
        assert_eq!(db.prices(), "0000000000");
        for fail in WAYS_TO_FAIL {
            let work = || {
                db.transaction(|tx| tx.execute_batch("ROLLBACK").map_or_else(|error| Err(error.into()), |()| fail()))
            };
            assert_eq!(only_failure(pool.scope(|s| s.submit(work))).to_string(), "boom 0");
        }
        let lines = logs_of("tenter.transaction");
        assert_eq!(lines.iter().filter(|line| line.message.contains("cannot rollback")).count(), 2);
    });
}
