//! Background work in which no failure is lost in silence.
