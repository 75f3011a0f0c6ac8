// The shell watches the recorder, so the recorder must stop when its command suspends itself.
#pragma once

// If `command` has just suspended itself on our terminal, stops until the shell continues the job,
// and then continues the command.
void follow_suspension(int command);
