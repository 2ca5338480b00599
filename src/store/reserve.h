/* Disk space held back in the home. Deleting a job starts with a write, and so does starting the
 * peer, so on a full disk there would be no way to make room. */
#pragma once

/* Takes the space if the disk can spare it. */
void reserve_hold(const char *home);
/* Gives it up if the disk is about full. */
void reserve_spend(const char *home);
