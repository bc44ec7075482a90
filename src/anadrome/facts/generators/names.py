"""The name pools of Kim et al., appendix B."""

FEMALE = """
Sheryl Caitlyn Alisha Heidi Frances Elaine Catherine Bridget Tami Norma Bianca Robyn Kylie Amanda Alyssa Brandy
Dorothy Erica Melody Sandra Alison Peggy Debra Sophia Victoria Kristy Ebony Loretta Robin Holly Adrienne Christina
Veronica Joy Tasha Chloe Doris Jody Wanda Tricia Kayla Brenda Karen Judith Sandy Hailey Angela Madeline Natalie Carol
Katrina Beth Pam Jamie Shelia Sharon Karina Rebekah Deanna Autumn Angelica Ellen Jade Sierra Tracie Brianna Susan
Virginia Lydia Karla Christy Kathleen Kaitlyn Diane Haley Bailey Colleen Nancy Yesenia Sara Madison Shannon Hayley
Patty Terri Joan Anne Emily Vanessa Jenny Kimberly Hannah Ashley Dominique Rachael Toni Melanie Kerry Mackenzie
Charlene
""".split()  # noqa: SIM905

MALE = """
Guy Damon Gerald Steve Samuel Gregory Todd Mark Timothy Leroy Julian Fernando Dalton Rick Ralph Cesar Bill Clinton
Darren Dave Marco Brandon Kyle Kristopher Noah Ross Glen Shawn Alec Cole Ryan Harold Johnathan Cody Jacob Mason Daryl
Mike Adam Wesley Raymond Don Richard Clayton Jake Seth Edgar Tracy Kent David Roy Aaron Jerome Phillip Alexis Steven
Victor Javier Gavin Brad Gene Caleb Carl Peter Brett Cory Craig Jesus Gary Oscar Henry Cameron Curtis Zachary Mathew
Jared Ernest Sergio Nicholas Hayden Kevin Justin Jon Christian Joseph Darryl Eduardo Joe Jerry Duane Vernon Micheal
Greg Frank Bradley Corey Rodney Angel Derrick Terrence
""".split()  # noqa: SIM905

MIDDLE = """
Anthony Marcus Jose Kenneth Lee Colin Arthur Kirk Blake Dan Benjamin Marvin Troy Philip Donald Jamie Calvin Luke
Dustin Marc Tristan Andres Michael Tyrone Jeffery Patrick Wyatt Luis Larry Frederick Earl Darrell Perry Roberto
Shannon Douglas Eddie Jaime Chad Scott Norman Francis Johnny Ruben Bernard Albert Rickey Miguel Spencer Brent Reginald
Leonard Dennis Kerry Ronald Russell Gregg Trevor Drew Hunter Erik Warren Jesse Levi Francisco Maxwell Wayne Ray Lonnie
Ricky Brian Charles Parker Bryce Bruce Matthew Clifford Edwin Nathan Dean Gordon Sean Stanley Stephen Karl Dwayne
Antonio Brady Jeffrey Elijah Andrew Adrian Gilbert Omar Taylor Tanner Nathaniel Devin Lance Harry
""".split()  # noqa: SIM905

LAST = """
Allison Hanna Stark Mata Travis Peters Zuniga Smith Gay Thornton Yu Miller Webb Patterson Ortiz Combs Meadows
Christensen Freeman Howell Berger Cooley Glover Jennings Blackwell Turner McGee Duffy Montgomery Glenn Krause Coleman
Petersen Gregory Barnes Morris Hensley Harding Bird Estrada Garza Gomez Burke Waters Lam Davenport Frost Stafford
Jarvis Williams
""".split()  # noqa: SIM905
