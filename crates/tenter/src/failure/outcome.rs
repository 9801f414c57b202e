//! What a job may return.

use super::Failure;

/// What a job may return: `()`, `!` or `Result<(), Failure>`.
///
/// There is exactly one `Result` among them, so a closure that uses `?` needs no annotation. The price is that a
/// function with an error type of its own is passed as `|| Ok(work()?)`. The trait is sealed.
///
/// ```
/// # fn work() -> std::io::Result<()> { Ok(()) }
/// let group = tenter::Pool::global().group();
/// group.submit(|| println!("nothing to fail"))?;
/// group.submit(|| { work()?; Ok(()) })?;
/// group.submit(|| Ok(work()?))?;
/// group.submit(|| panic!("never returns"))?;
/// assert_eq!(group.wait().unwrap_err().failure_count(), 1);
/// # Ok::<(), tenter::Error>(())
/// ```
///
/// A result that would be dropped unread does not compile:
///
/// ```compile_fail,E0277
/// # fn work() -> std::io::Result<()> { Ok(()) }
/// tenter::Pool::global().submit(work);
/// ```
#[diagnostic::on_unimplemented(
    message = "a job cannot return `{Self}`",
    label = "a job returns `()` or `Result<(), tenter::Failure>`",
    note = "pass a function with its own error type as `|| Ok(work()?)`",
    note = "to get a value back, use `spawn` or `map`"
)]
pub trait Outcome: sealed::Sealed {}

impl Outcome for () {}
impl Outcome for Result<(), Failure> {}
impl Outcome for sealed::Never {}

mod sealed {
    use super::Failure;

    pub trait Sealed {
        fn into_result(self) -> Result<(), Failure>;
    }

    /// Stable Rust names `!` only as a return type, so it is reached through a projection.
    pub(super) type Never = <fn() -> ! as Returns>::Output;

    pub trait Returns {
        type Output;
    }

    impl<T> Returns for fn() -> T {
        type Output = T;
    }

    impl Sealed for () {
        #[inline]
        fn into_result(self) -> Result<(), Failure> {
            Ok(())
        }
    }

    impl Sealed for Result<(), Failure> {
        #[inline]
        fn into_result(self) -> Result<(), Failure> {
            self
        }
    }

    impl Sealed for Never {
        fn into_result(self) -> Result<(), Failure> {
            self
        }
    }
}
