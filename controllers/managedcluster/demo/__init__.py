"""The tours of `watchbill demo`."""
