!     This is valid in both fixed and free form.
@numbers
@integer handles
@integers.f
@sentinels.f
@functions
